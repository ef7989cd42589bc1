/* A round's requests: paging through its windows, and splitting them. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/account.h"
#include "connectors/stripe/object.h"
#include "connectors/stripe/path.h"

#include <math.h>
#include <sys/param.h>

enum {
    ERRAND_BACKLOG = 50, /* with this many waiting, no more pages are asked for */
    REFUSALS_TO_PAUSE = 100,
};

static struct reader *reader_of(const struct listing *listing)
{
    return listing->scope.account->reader;
}

bool listing_can_split(const struct listing *listing)
{
    return listing->root->created_filter && listing->root->created_field && !listing->root->v2;
}

int64_t listing_limit(const struct listing *listing)
{
    return listing->history.floor || listing->round.kind == ROUND_RECENT ? NO_BOUND
                                                                         : listing->choice->limit;
}

static void remove_window(struct listing *listing, struct window *window)
{
    struct window **link = &listing->windows;

    while (*link && *link != window)
        link = &(*link)->next;
    *link = window->next;
    client_cancel(reader_of(listing)->client, &window->request);
    retry_clear(&window->retry);
    free(window->cursor);
    free(window);
}

void listing_drop_windows(struct listing *listing)
{
    while (listing->windows)
        remove_window(listing, listing->windows);
}

void listing_end_window(struct listing *listing, struct window *window)
{
    const struct account *account = listing->scope.account;
    bool announces = listing->round.kind == ROUND_LOAD && !account->connected && !window->pass;

    for (struct window *other = listing->windows; other; other = other->next)
        other->cautious |= other->id == window->split_from && window->pages == 1;
    for (size_t i = 0; announces && i < listing->member_count; i++)
        if (!listing->members[i].blocked && !listing->members[i].inline_prices)
            record_queue_message(
                account->reader->queue, "stream_status",
                json_pack("{ss ss s{ss ss}}", "stream", listing->members[i].resource->name,
                          "status", "range_complete", "range_complete", "gte",
                          time_format(MAX(window->gte, window->cut)).text, "lt",
                          time_format(MIN(window->lt, listing->round.stamp + 1)).text));
    remove_window(listing, window);
}

/* An object that no event tells of is in flight until the next sweep, so it cannot be missing. */
static int64_t end_of_comparison(const struct listing *listing)
{
    const struct account *account = listing->scope.account;

    if (!listing->scope.compares || listing->job->repairs ||
        events_cover(&account->events, listing->root))
        return NO_BOUND;

    const struct listing *own = listings_find(account, listing->root);

    return own && own->history.swept_at ? own->history.swept_at + 1 : NO_BOUND;
}

static void take_page(struct listing *listing, struct window *window, const struct reply *reply)
{
    const struct resource *root = listing->root;
    int64_t bottom = MAX(window->gte, window->cut), newest = 0, created = 0;
    int64_t top = MIN(window->lt, end_of_comparison(listing));
    struct origin origin = {.stamp = reply->stamp, .through = listing_through(listing)};
    struct slice rest = reply->page.objects, object;

    window->pages++;
    retry_clear(&window->retry);
    listing->halvings_in_a_row = 0;
    listing->round.requests++;
    while (listing->round.rows < listing_limit(listing) && slice_next(&rest, &object)) {
        if (root->created_field)
            created = stripe_time_or(slice_get(object, root->created_field), 0);
        newest = newest ? newest : created;
        if (created && (created < bottom || created >= top))
            continue;
        object_accept(&listing->scope, root, object, &origin);
        listing_observe(listing, object, created);
        listing->round.rows++;
        listing->splits.rows++;
    }
    if (listing->round.rows >= listing_limit(listing)) {
        /* From now on the stream is what is not older than this, however much that grows to be. */
        if (resource_pass_count(root) == 1 && !root->v2)
            listing->history.floor = created;
        listing_drop_windows(listing);
    } else if (!reply->page.has_more || (created && created < bottom && !root->v2)) {
        listing_end_window(listing, window);
    } else {
        window_advance(window, slice_text(reply->page.cursor), newest, root->v2 ? 0 : created);
    }
}

static void page_done(void *owner, const struct reply *reply)
{
    struct window *window = owner;
    struct listing *listing = window->listing;

    listing->changed = true;
    if (reply->outcome == OUTCOME_OK && !window->tests_cursor)
        take_page(listing, window, reply);
    else
        listing_take_fault(listing, window, reply);
}

struct window *listing_add_window(struct listing *listing)
{
    struct window *window = xmalloc(sizeof *window), **link = &listing->windows;

    *window = (struct window){
        .id = ++listing->window_ids,
        .request = {.done = page_done, .owner = window},
        .listing = listing,
    };
    while (*link)
        link = &(*link)->next;
    return *link = window;
}

static void path_of_page(struct buffer *path, const struct listing *listing,
                         const struct window *window)
{
    const struct resource *root = listing->root;

    path_of_list(path, root, NULL, window->pass,
                 MIN(window_page_size(window), listing_limit(listing) - listing->round.rows));
    if (root->created_filter && window->gte)
        path_add_created(path, root->v2, "gte", window->gte);
    if (root->created_filter && window->lt != NO_BOUND)
        path_add_created(path, root->v2, "lt", window->lt);
    if (listing->scope.wanted[root->index])
        path_add_expansions(path, "data.", reader_choice(reader_of(listing), root)->expand);
    if (listing->expands) {
        path_add_parameter(path, "expand[]", "data.");
        buffer_add_text(path, listing->expands);
    }
    path_continue(path, root->v2, window->tests_cursor ? NULL : window->cursor);
}

static bool try_split(struct listing *listing, const struct endpoint *endpoint, int64_t windows)
{
    struct reader *reader = reader_of(listing);
    int64_t oldest = listing->scope.account->created;

    if (!listing_can_split(listing) || listing->per_parent || listing_limit(listing) != NO_BOUND ||
        windows >= json_int_or(reader->config, "max_segments_per_stream", 64) ||
        !window_split_is_affordable(&listing->splits) || record_queue_is_congested(reader->queue))
        return false;

    struct window *widest = window_choose(listing->windows, oldest);

    if (!widest || !client_has_slack(reader->client, endpoint))
        return false;
    window_split(widest, oldest, listing_add_window(listing));
    window_count_split(&listing->splits, windows + 1);
    return true;
}

static bool pump_windows(struct listing *listing)
{
    struct client *client = reader_of(listing)->client;
    struct endpoint endpoint =
        account_endpoint(listing->scope.account, listing->root->path, ANSWER_LIST);
    struct window *next = NULL;
    int64_t count = 0;

    for (struct window *window = listing->windows; window; window = window->next, count++) {
        /* Under a limit, one pass follows another, so that it is known how many are left. */
        bool waits = !window->request.transfer && (!count || listing_limit(listing) == NO_BOUND) &&
                     retry_is_due(&window->retry, reader_of(listing));

        /* The one that has waited longest; a window that is backing off comes last. */
        if (waits && (!next || window->request.not_before < next->request.not_before))
            next = window;
    }
    if (!next)
        return try_split(listing, &endpoint, count);
    if (!client_admit(client, &next->request, &endpoint))
        return false;

    AUTO_BUFFER struct buffer path = {0};

    path_of_page(&path, listing, next);
    client_send(client, &next->request, &endpoint, path.data);
    next->request.not_before = clock_monotonic();
    listing->splits.requests++;
    return true;
}

/* Once errands are being dropped and none succeeds, more pages would only waste requests. */
static bool pauses_for_refusals(struct listing *listing)
{
    if (listing->relist.since && listing->scope.refusals_in_a_row >= REFUSALS_TO_PAUSE) {
        listing->scope.refusals_in_a_row = 0;
        retry_put_off(&listing->relist, reader_of(listing), DAY);
        listing->changed = true;
    }
    if (!retry_is_due(&listing->relist, reader_of(listing)))
        return true;
    listing->relist.due = 0;
    return false;
}

/* The steps after the last page: checking the rows that were left out, and ending the round. */
static void finish_round(struct listing *listing)
{
    listing->changed = true;
    /* Children whose set was refused must not be taken for leftovers. */
    if (listing->round.checks == CHECK_LEFTOVER)
        errands_block_their_streams(&listing->scope);
    if (listing_check_stale_rows(listing))
        return;
    if (listing->job)
        errands_block_their_streams(&listing->scope);
    if (listing->round.kind != ROUND_NONE)
        listing_end_round(listing);
}

bool listing_pump(struct listing *listing)
{
    struct reader *reader = reader_of(listing);

    if (!listing_is_active(listing) || !client_reaches(reader->client, listing->round.stamp))
        return false;
    if (errands_pump(&listing->scope))
        return true;
    if (pauses_for_refusals(listing))
        return false;
    if (listing->job && listing_is_refused(listing)) {
        listing_block(listing, listing->root, listing->windows->retry.cause);
        return true;
    }
    if (listing->windows)
        return listing->scope.errand_count < ERRAND_BACKLOG && pump_windows(listing);
    if (listing->scope.errand_count || errands_are_active(&listing->scope))
        return false;
    finish_round(listing);
    return true;
}

/* Under a limit only the first window is listed, and the others wait for it. */
static const struct window *next_open_window(const struct listing *listing,
                                             const struct window *window)
{
    return listing_limit(listing) == NO_BOUND ? window->next : NULL;
}

bool listing_is_active(const struct listing *listing)
{
    const struct reader *reader = reader_of(listing);
    const struct window *window = listing->windows;

    if (listing->round.kind == ROUND_NONE || listing->given_up)
        return false;
    if (errands_are_active(&listing->scope))
        return true;
    if (!retry_is_due(&listing->relist, reader))
        return false;
    if (!window)
        return !listing->scope.errand_count;
    while (window && !listing->job && !retry_is_active(&window->retry, reader))
        window = next_open_window(listing, window);
    return window && listing->scope.errand_count < ERRAND_BACKLOG;
}

bool listing_is_refused(const struct listing *listing)
{
    const struct window *window = listing->windows;

    if (listing->round.kind == ROUND_NONE || errands_are_unfinished(&listing->scope))
        return false;
    while (window && retry_is_owed(&window->retry))
        window = next_open_window(listing, window);
    return listing->relist.due || (listing->windows && !window);
}

double listing_fraction(const struct listing *listing)
{
    int64_t oldest = listing->scope.account->created, now = listing->round.stamp;
    struct window whole = {.gte = listing->round.gte, .lt = listing->round.lt};
    double total =
        (double)window_time_left(&whole, oldest, now) * (double)resource_pass_count(listing->root);
    double left = 0;

    if (listing->round.kind == ROUND_NONE || listing->round.kind == ROUND_RECENT)
        return 1;
    if (listing_limit(listing) != NO_BOUND)
        return (double)listing->round.rows / (double)listing_limit(listing);
    for (const struct window *window = listing->windows; window; window = window->next)
        left += (double)window_time_left(window, oldest, now);
    return fmin(fmax(1 - left / fmax(total, 1), 0), 0.99);
}
