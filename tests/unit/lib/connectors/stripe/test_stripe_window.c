/* The split policy, driven as paging.c drives it, on simulated accounts and a simulated clock. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "common/clock.h"
#include "connectors/stripe/backfill/window.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

/* A tick is the time of one token at 25 a second, so a page takes about half a second. */
enum { PAGES = 600, OBJECTS = PAGES * PAGE_SIZE, PAGE_TICKS = 12, TOKENS = 3, MOST_WINDOWS = 64 };
enum { NOW = 1790000000, AGE = 1500 * DAY };
enum schema_digest { EVEN, GROWING, BURSTY, MONTHLY, DORMANT, SHAPE_COUNT };
enum upset { CALM, UNEVEN_PAGES, RESTARTS, LOST_CURSORS };

struct chain {
    struct window window; /* first, so that a window is its chain */
    int answer_at;        /* 0 while no request is in flight */
};

struct simulation {
    unsigned short seed[3];
    int64_t created[OBJECTS]; /* newest first; an object's id is its index */
    int owed[OBJECTS];        /* how many more times each may be listed */
    bool listed[OBJECTS];
    int64_t oldest;
    struct window *windows;
    struct split_tally tally;
    int window_ids, tick, tokens;
};

static int newest_first(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a < *b) - (*a > *b);
}

static void make_objects(struct simulation *simulation, enum schema_digest schema_digest)
{
    double burst = 0, width = 0;

    for (int i = 0; i < OBJECTS; i++) {
        double chance = erand48(simulation->seed), age = chance * AGE;

        /* A burst is an import of 30 pages, within ten seconds or within an hour. */
        if (i % (30 * PAGE_SIZE) == 0) {
            burst = erand48(simulation->seed) * (AGE - HOUR);
            width = random_below(simulation->seed, 2) ? 10 : HOUR;
        }
        if (schema_digest == GROWING)
            age = (1 - pow(chance, 0.25)) * AGE;
        if (schema_digest == BURSTY && i % 10)
            age = burst + chance * width;
        if (schema_digest == MONTHLY)
            age = i % (AGE / (30 * DAY)) * 30 * DAY + chance * HOUR;
        if (schema_digest == DORMANT)
            age /= 10;
        simulation->created[i] = NOW - (int64_t)age;
        simulation->owed[i] = 1;
    }
    qsort(simulation->created, OBJECTS, sizeof *simulation->created, newest_first);
}

static struct window *add_window(struct simulation *simulation)
{
    struct chain *chain = xcalloc(1, sizeof *chain);

    chain->window.id = ++simulation->window_ids;
    chain->window.next = simulation->windows;
    return simulation->windows = &chain->window;
}

static int first_before(const struct simulation *simulation, int64_t second)
{
    int low = 0, high = OBJECTS;

    while (low < high) {
        int middle = (low + high) / 2;

        if (simulation->created[middle] >= second)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int next_object(const struct simulation *simulation, const struct window *window)
{
    return window->cursor ? (int)strtol(window->cursor, NULL, 10) + 1
                          : first_before(simulation, window->lt);
}

/* Returns whether the window goes on. */
static bool take_page(struct simulation *simulation, struct window *window)
{
    const int64_t *created = simulation->created;
    int first = next_object(simulation, window), all = first_before(simulation, window->gte);
    int end = MIN(first + PAGE_SIZE, all);

    window->pages++;
    for (int i = first; i < end && created[i] >= window->cut; i++) {
        assert_true(simulation->owed[i]-- > 0);
        simulation->listed[i] = true;
        simulation->tally.rows++;
    }
    if (end == all || created[end - 1] < window->cut)
        return false;
    window_advance(window, xasprintf("%d", end - 1), created[first], created[end - 1]);
    return true;
}

/* Only the objects of the cursor's own second may be listed again. */
static void lose_cursor(struct simulation *simulation, struct window *window)
{
    int end = next_object(simulation, window);

    for (int i = first_before(simulation, window->cursor_at + 1); i < end; i++)
        simulation->owed[i]++;
    window_drop_cursor(window, true);
}

static void take_answers(struct simulation *simulation, enum upset upset)
{
    for (struct window **link = &simulation->windows, *window; (window = *link);) {
        struct chain *chain = (struct chain *)window;
        bool keeps_running = true;

        if (chain->answer_at == simulation->tick) {
            chain->answer_at = 0;
            if (upset == LOST_CURSORS && window->cursor && !random_below(simulation->seed, 10))
                lose_cursor(simulation, window);
            else
                keeps_running = take_page(simulation, window);
        }
        if (keeps_running) {
            link = &window->next;
            continue;
        }
        *link = window->next;
        for (struct window *other = simulation->windows; other; other = other->next)
            other->cautious |= other->id == window->split_from && window->pages == 1;
        free(window->cursor);
        free(chain);
    }
}

/* Uneven pages take 0.2 to 2 s. */
static int page_ticks(struct simulation *simulation, enum upset upset)
{
    return upset == UNEVEN_PAGES ? 5 + (int)random_below(simulation->seed, 46) : PAGE_TICKS;
}

static void send_requests(struct simulation *simulation, enum upset upset)
{
    int count = 0;

    for (struct window *window = simulation->windows; window; window = window->next, count++)
        if (!((struct chain *)window)->answer_at && simulation->tokens) {
            ((struct chain *)window)->answer_at = simulation->tick + page_ticks(simulation, upset);
            simulation->tokens--;
            simulation->tally.requests++;
        }

    struct window *widest = window_choose(simulation->windows, simulation->oldest);

    if (widest && simulation->tokens == TOKENS && count < MOST_WINDOWS &&
        window_split_is_affordable(&simulation->tally)) {
        window_split(widest, simulation->oldest, add_window(simulation));
        window_count_split(&simulation->tally, count + 1);
        send_requests(simulation, upset);
    }
}

/* Only what the checkpoint holds is left, and requests in flight are lost. */
static void restart(struct simulation *simulation)
{
    for (struct window *window = simulation->windows; window; window = window->next) {
        AUTO_JSON json_t *json = window_to_json(window, NOW - DAY);

        free(window->cursor);
        *(struct chain *)window =
            (struct chain){.window = {.id = window->id, .next = window->next}};
        window_from_json(window, json);
    }
    simulation->tally = (struct split_tally){0};
}

/* Fails unless each object is listed once. The caller frees the result. */
static struct simulation *simulate(unsigned short seed, enum schema_digest schema_digest,
                                   enum upset upset, int64_t oldest)
{
    struct simulation *simulation = xcalloc(1, sizeof *simulation);

    simulation->seed[1] = seed;
    simulation->oldest = oldest;
    make_objects(simulation, schema_digest);
    add_window(simulation)->lt = NO_BOUND;
    while (simulation->windows) {
        assert_true(++simulation->tick < 10 * PAGES * PAGE_TICKS);
        simulation->tokens = MIN(simulation->tokens + 1, TOKENS);
        take_answers(simulation, upset);
        send_requests(simulation, upset);
        if (upset == RESTARTS && !random_below(simulation->seed, 100))
            restart(simulation);
    }
    assert_null(memchr(simulation->listed, false, OBJECTS));
    return simulation;
}

static void a_load_takes_nearly_the_fewest_requests(void **state)
{
    (void)state;
    for (int walk = 0; walk < 4 * SHAPE_COUNT; walk++) {
        /* The account's age is unknown to a key that may not read the account. */
        AUTO_FREE struct simulation *done =
            simulate(walk, walk % SHAPE_COUNT, CALM, walk % 2 ? 0 : NOW - AGE);

        assert_in_range(done->tally.requests, PAGES, PAGES * 11 / 10);
        /* Never splitting would pass the above, and take PAGE_TICKS ticks for each page. */
        assert_in_range(done->tick, PAGES, PAGES * 13 / 10);
    }
}

static void slow_and_uneven_pages_still_use_most_of_the_rate(void **state)
{
    enum { ROUNDS = 4 * SHAPE_COUNT };
    int64_t requests = 0, ticks = 0;

    (void)state;
    for (int walk = 0; walk < ROUNDS; walk++) {
        AUTO_FREE struct simulation *done =
            simulate(walk, walk % SHAPE_COUNT, UNEVEN_PAGES, NOW - AGE);

        requests += done->tally.requests;
        ticks += done->tick;
    }
    assert_in_range(requests / ROUNDS, PAGES, PAGES * 112 / 100);
    assert_in_range(ticks / ROUNDS, PAGES, PAGES * 14 / 10);
}

static void no_upset_loses_or_repeats_an_object(void **state)
{
    static const int64_t guesses[] = {0, NOW - AGE, NOW - AGE / 2, NOW};

    (void)state;
    for (int walk = 0; walk < SHAPE_COUNT * (int)COUNT_OF(guesses); walk++)
        for (enum upset upset = RESTARTS; upset <= LOST_CURSORS; upset++)
            free(simulate(walk, walk % SHAPE_COUNT, upset, guesses[walk / SHAPE_COUNT]));
}

static void a_list_with_no_time_filter_starts_again_at_the_top(void **state)
{
    struct window window = {.lt = NO_BOUND};

    (void)state;
    window_advance(&window, xstrdup("a"), NOW, NOW - 5);
    window_drop_cursor(&window, false);
    assert_null(window.cursor);
    assert_true(window.lt == NO_BOUND);
}

int test_windows(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_load_takes_nearly_the_fewest_requests),
        cmocka_unit_test(slow_and_uneven_pages_still_use_most_of_the_rate),
        cmocka_unit_test(no_upset_loses_or_repeats_an_object),
        cmocka_unit_test(a_list_with_no_time_filter_starts_again_at_the_top),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
