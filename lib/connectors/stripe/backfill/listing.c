#include "connectors/stripe/backfill/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

enum { FETCH_BACKLOG = 50 };

struct stream_block *stream_block_new(const char *code, const char *reason, const char *hint,
                                      int64_t since, int64_t due)
{
    struct stream_block *block = xmalloc(sizeof *block);

    *block = (struct stream_block){xstrdup(code), xstrdup(reason), xstrdup(hint), since, due};
    return block;
}

void stream_unblock(struct selected_stream *selected)
{
    if (!selected->blocked)
        return;
    free(selected->blocked->code);
    free(selected->blocked->reason);
    free(selected->blocked->hint);
    free(selected->blocked);
    selected->blocked = NULL;
}

bool stream_is_deferred(const struct listing *listing, const struct selected_stream *selected)
{
    /* A connected account has no status of its own, so its missing rows must show as owed. */
    return listing->is_rationed && !listing->account->connected && !selected->blocked &&
           text_equal(json_text(listing->owed_relist.cause, "code"), OVER_ALLOWANCE) &&
           !reader_selection(listing->account->reader, selected->resource)->stream->named;
}

bool stream_is_skipped(const struct listing *listing, const struct selected_stream *selected)
{
    return selected->blocked || stream_is_deferred(listing, selected) ||
           (selected->skipped_since && !listing->history.listed_at && !listing->walk.requests);
}

struct selected_stream *listings_find_stream(const struct backfill *backfill,
                                             const struct resource *resource,
                                             const struct resource *via,
                                             const struct relist_request *relist,
                                             struct listing **listing)
{
    struct listing *each;

    TAILQ_FOREACH (each, &backfill->listings, link)
        for (size_t i = 0; each->relist == relist && i < each->stream_count; i++)
            if (each->streams[i].resource == resource && each->streams[i].via == via) {
                if (listing)
                    *listing = each;
                return &each->streams[i];
            }
    return NULL;
}

const struct listing *listings_find(const struct backfill *backfill,
                                    const struct resource *resource)
{
    struct listing *listing = NULL;

    listings_find_stream(backfill, resource, NULL, NULL, &listing);
    return listing;
}

bool listing_is_loading(const struct listing *listing)
{
    return listing->walk.kind == WALK_LOAD || listing->walk.kind == WALK_RELIST;
}

void listing_reset_checks(struct listing *listing)
{
    client_cancel(listing->account->reader->client, &listing->drift.request);
    json_decref(listing->drift.suspects);
    free(listing->drift.cursor);
    listing->drift = (struct drift_check){0};
    json_decref(listing->unchecked);
    free(listing->checking);
    free(listing->checked_id);
    listing->unchecked = NULL;
    listing->checking = listing->checked_id = NULL;
}

void listing_free(struct listing *listing)
{
    listing_reset_checks(listing);
    listing_drop_windows(listing);
    fetches_release(&listing->fetches);
    retry_clear(&listing->owed_relist);
    for (size_t i = 0; i < listing->stream_count; i++) {
        free(listing->streams[i].key);
        stream_unblock(&listing->streams[i]);
    }
    free(listing->streams);
    free(listing);
}

bool listing_is_backed_up(const struct listing *listing)
{
    return listing->fetches.pending_count >= FETCH_BACKLOG;
}

bool listing_can_split(const struct listing *listing)
{
    return listing->root->created_filter && listing->root->created_field && !listing->root->v2;
}

int64_t listing_limit(const struct listing *listing)
{
    return listing->history.floor || listing->walk.kind == WALK_RECENT ? NO_BOUND
                                                                       : listing->selection->limit;
}

static void remove_window(struct listing *listing, struct window *window)
{
    struct window **link = &listing->windows;

    while (*link && *link != window)
        link = &(*link)->next;
    assert(*link);
    *link = window->next;
    client_cancel(listing->account->reader->client, &window->request);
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
    const struct account *account = listing->account;
    bool announces = listing->walk.kind == WALK_LOAD && !account->connected && !window->pass;

    for (struct window *other = listing->windows; other; other = other->next)
        other->cautious |= other->id == window->split_from && window->pages == 1;
    for (size_t i = 0; announces && i < listing->stream_count; i++)
        if (!listing->streams[i].blocked && !listing->is_view)
            record_queue_message(
                account->reader->queue, "stream_status",
                json_pack("{ss ss s{ss ss}}", "stream", listing->streams[i].resource->name,
                          "status", "range_complete", "range_complete", "gte",
                          time_format(MAX(window->gte, window->cut)).text, "lt",
                          time_format(MIN(window->lt, listing->walk.stamp + 1)).text));
    remove_window(listing, window);
}

struct window *listing_add_window(struct listing *listing)
{
    struct window *window = xmalloc(sizeof *window), **link = &listing->windows;

    *window = (struct window){
        .id = ++listing->window_ids,
        .listing = listing,
    };
    while (*link)
        link = &(*link)->next;
    return *link = window;
}

/* Under a limit, only the first window is listed while the others wait. */
static const struct window *next_open_window(const struct listing *listing,
                                             const struct window *window)
{
    return listing_limit(listing) == NO_BOUND ? window->next : NULL;
}

bool listing_is_active(const struct listing *listing)
{
    const struct reader *reader = listing->account->reader;
    const struct window *window = listing->windows;

    if (listing->walk.kind == WALK_NONE || listing->given_up)
        return false;
    if (fetches_are_active(&listing->fetches))
        return true;
    if (!retry_is_due(&listing->owed_relist, reader))
        return false;
    if (!window)
        return !listing->fetches.pending_count;
    while (window && !listing->relist && !retry_is_active(&window->retry, reader))
        window = next_open_window(listing, window);
    return window && !listing_is_backed_up(listing);
}

bool listing_is_refused(const struct listing *listing)
{
    const struct window *window = listing->windows;

    if (listing->walk.kind == WALK_NONE || fetches_are_unfinished(&listing->fetches))
        return false;
    while (window && retry_is_owed(&window->retry))
        window = next_open_window(listing, window);
    return listing->owed_relist.due || (listing->windows && !window);
}

double listing_fraction(const struct listing *listing)
{
    int64_t oldest = listing->account->created, now = listing->walk.stamp;
    struct window whole = {.gte = listing->walk.gte, .lt = listing->walk.lt};
    double total =
        (double)window_time_left(&whole, oldest, now) * (double)resource_pass_count(listing->root);
    double left = 0;

    if (listing->walk.kind == WALK_NONE || listing->walk.kind == WALK_RECENT)
        return 1;
    if (listing_limit(listing) != NO_BOUND)
        return (double)listing->walk.rows / (double)listing_limit(listing);
    for (const struct window *window = listing->windows; window; window = window->next)
        left += (double)window_time_left(window, oldest, now);
    return fmin(fmax(1 - left / fmax(total, 1), 0), 0.99);
}

int64_t listing_announced_through(const struct listing *listing, const struct resource *resource)
{
    const struct account *account = listing->account;
    int64_t listed_at = listing->history.listed_at;

    if (!listed_at || listed_at < account->relist_before)
        return listed_at;
    /* That walk has not seen what became of the unlisted rows. */
    if (resource->unlisted && listing->history.spared_at >= listed_at)
        listed_at = 0;
    /* Only polls count: a webhook may have been lost or refused. */
    return MAX(listed_at, account->coverage[resource->v2].cursor - 1);
}

int64_t listing_stream_through(const struct listing *listing, const struct resource *resource)
{
    int64_t announced =
        resource_has_events(resource) ? listing_announced_through(listing, resource) : NO_BOUND;

    return account_events_cover(listing->account, resource)
               ? announced
               : MIN(announced, listing->history.swept_at);
}

int64_t listing_through(const struct listing *listing)
{
    int64_t through = NO_BOUND;

    for (size_t i = 0; i < listing->stream_count; i++) {
        const struct resource *resource = listing->streams[i].resource;
        const struct listing *own =
            listing->relist ? listings_find(listing->backfill, resource) : listing;

        through = MIN(through, own ? listing_stream_through(own, resource) : 0);
    }
    return through;
}
