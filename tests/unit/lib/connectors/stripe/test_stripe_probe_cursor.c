#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "connectors/stripe/events/probe_cursor.h"

enum { OVERLAP = 60, START = 1700000000, EVENTS = OVERLAP_LIMIT + 1, SEEDS = 2000 };

/* An account's events. All but the last were read by the poll at START. */
struct history {
    int64_t created[EVENTS];
    size_t count;
    int64_t last_listed_at;
};

static void add_page(struct buffer *out, const struct history *history, int64_t from, int64_t now)
{
    for (size_t i = 0; i < history->count; i++)
        if (history->created[i] >= from &&
            (i + 1 < history->count || history->last_listed_at <= now))
            buffer_printf(out, "%s{\"id\":\"evt_%zu\"}", out->size ? "," : "", i);
}

static struct probe_cursor make_history(struct history *history, unsigned short *seed)
{
    struct probe_cursor cursor = {.lists = {{.from = START - OVERLAP, .read_to = START}},
                                  .list_count = 1};
    struct overlap *known = &cursor.lists[0].known;

    history->count = 1 + random_below(seed, EVENTS);
    for (; known->count + 1 < history->count; known->count++) {
        AUTO_FREE char *id = xasprintf("evt_%zu", known->count);

        history->created[known->count] = START - (int64_t)random_below(seed, OVERLAP);
        known->events[known->count] =
            (struct overlap_event){history->created[known->count], text_hash(0, id)};
    }
    history->last_listed_at = START + 1 + (int64_t)random_below(seed, 200);
    history->created[known->count] = history->last_listed_at - (int64_t)random_below(seed, OVERLAP);
    return cursor;
}

static void probes_are_quiet_exactly_until_an_event_is_listed(void **state)
{
    (void)state;
    for (int first = 1; first <= SEEDS; first++) {
        unsigned short seed[3] = {(unsigned short)first};
        struct history history;
        struct probe_cursor cursor = make_history(&history, seed);

        for (int64_t now = START, quiet = true; quiet;) {
            AUTO_JSON json_t *stored = probe_cursor_render(&cursor);
            AUTO_BUFFER struct buffer events = {0};
            int64_t claim = probe_cursor_through(&cursor);

            probe_cursor_parse(&cursor, stored);
            now += (int64_t)random_below(seed, 40);
            add_page(&events, &history, cursor.lists[0].from, now);
            quiet = probed_list_take_page(cursor.lists,
                                          &(struct page){.objects = {events.data, events.size}},
                                          now - 1, OVERLAP);
            assert_int_equal(quiet, now < history.last_listed_at);
            assert_int_equal(probe_cursor_through(&cursor), quiet ? now - 1 : claim);
        }
    }
}

static void a_longer_page_or_an_earlier_clock_is_news(void **state)
{
    struct probed_list list = {.from = START - OVERLAP, .read_to = START};

    (void)state;
    assert_false(probed_list_take_page(&list, &(struct page){.has_more = true}, START, OVERLAP));
    assert_false(probed_list_take_page(&list, &(struct page){0}, START - 10, OVERLAP));
    assert_true(probed_list_take_page(&list, &(struct page){0}, START, OVERLAP));
}

int test_probe_cursors(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(probes_are_quiet_exactly_until_an_event_is_listed),
        cmocka_unit_test(a_longer_page_or_an_earlier_clock_is_news),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
