#include "connectors/stripe/backfill/stream_status.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/backfill/verify_range.h"
#include "connectors/stripe/backfill/views.h"
#include "engine/owed.h"

#include <assert.h>
#include <sys/param.h>

/* Most accounts have dozens of skipped streams, and each try costs a read. */
enum { SKIPPED_BACKOFF = 4, LONGEST_SKIP = 2 * DAY };

/* A view adds nothing to the status of a stream whose own list is loading or blocked. */
static bool own_list_speaks(const struct listing *listing, const struct selected_stream *selected)
{
    struct listing *own_listing;
    const struct selected_stream *own =
        selected->via ? listings_find_stream(listing->backfill, selected->resource, NULL,
                                             listing->relist, &own_listing)
                      : NULL;

    return own && (own->blocked || (listing_is_loading(own_listing) && !selected->blocked));
}

static void announce_stream(const struct listing *listing, const struct selected_stream *selected)
{
    const struct account *account = listing->account;
    const struct stream *stream = reader_selection(account->reader, selected->resource)->stream;
    /* A range that the copy does not cover fails the verify, but is no fault of the stream. */
    bool is_uncovered = range_has_blocked(selected);
    bool is_ignored =
        is_uncovered || (stream_is_optional(selected) && stream_is_skipped(listing, selected));
    const json_t *deferral = views_deferral(listing->backfill, selected->resource);
    json_t *status;

    if (account->connected || (!deferral && own_list_speaks(listing, selected)))
        return;
    if (deferral) {
        status = json_pack("{ss ss? ss?}", "status", "skip", "reason",
                           json_text(deferral, "message"), "hint", json_text(deferral, "hint"));
    } else if (selected->blocked && !is_ignored) {
        bool fails = stream_has_failed(listing, selected);

        status =
            json_pack("{ss ss ss}", "status", fails ? "error" : "skip", fails ? "error" : "reason",
                      selected->blocked->reason, "hint", selected->blocked->hint);
    } else if (listing_is_loading(listing) && !is_ignored) {
        int64_t gte = listing->walk.gte ? listing->walk.gte : account->created;

        status = json_pack("{ss s{ss ss}}", "status", "start", "time_range", "gte",
                           time_format(gte).text, "lt",
                           time_format(MIN(listing->walk.lt, listing->walk.stamp + 1)).text);
    } else if (views_have_loaded(listing->backfill, selected->resource,
                                 is_uncovered ? NULL : listing->relist)) {
        status = json_pack("{ss}", "status", "complete");
    } else {
        return;
    }
    json_object_set_new(status, "stream", json_string(stream->name));
    record_queue_message(account->reader->queue, "stream_status", status);
}

void listing_announce(const struct listing *listing)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        announce_stream(listing, &listing->streams[i]);
    listing->account->reader->report_is_stale = true;
}

bool listing_has_readable_streams(const struct listing *listing)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        if (!listing->streams[i].blocked)
            return true;
    return false;
}

bool listing_is_skipped(const struct listing *listing)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        if (!stream_is_skipped(listing, &listing->streams[i]))
            return false;
    return true;
}

/* A view is skipped with its stream, and may also be skipped alone. */
static bool account_skips(const struct backfill *backfill, const struct selected_stream *selected)
{
    struct listing *listing;
    const struct selected_stream *regular =
        listings_find_stream(backfill, selected->resource, selected->via, NULL, &listing);

    return regular && stream_is_skipped(listing, regular);
}

bool stream_has_failed(const struct listing *listing, const struct selected_stream *selected)
{
    return selected->blocked && listing->relist && !account_skips(listing->backfill, selected);
}

/* Whether the listing reads the resource, as a stream or as a view. Several streams can share it.
 */
static bool reads(const struct listing *listing, const struct resource *resource)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        if (!listing->streams[i].blocked &&
            (listing->streams[i].resource == resource || listing->streams[i].via == resource))
            return true;
    return false;
}

void listing_update_wanted(struct listing *listing, const struct selected_stream *selected)
{
    const struct resource *resource = selected->resource, *via = selected->via;
    bool *for_events = listing->account->event_fetches.wanted;
    const struct listing *other;

    listing->fetches.wanted[resource->index] = reads(listing, resource);
    if (via)
        listing->fetches.wanted[via->index] = reads(listing, via);
    if (listing->relist)
        return;
    for_events[(via ? via : resource)->index] = !selected->blocked;
    TAILQ_FOREACH (other, &listing->backfill->listings, link)
        if (via && other->is_view && !other->relist && reads(other, via))
            for_events[via->index] = true;
}

static void block_stream(struct listing *listing, struct selected_stream *selected,
                         const json_t *cause, int64_t due)
{
    const struct account *account = listing->account;

    assert(!selected->blocked);
    selected->blocked =
        stream_block_new(json_text_or(cause, "code", ""), json_text_or(cause, "message", ""),
                         json_text_or(cause, "hint", ""), selected->skipped_since, due);
    listing_update_wanted(listing, selected);
    announce_stream(listing, selected);
    if (!selected->via)
        sink_log(account->reader->request->sink,
                 stream_has_failed(listing, selected) ? LOG_WARN : LOG_DEBUG,
                 "stream \"%s\" of %s is not read: %s", selected->resource->name, account->id,
                 selected->blocked->reason);
    listing->changed = true;
}

static void drop_unwanted_work(struct listing *listing)
{
    fetches_prune(&listing->fetches);
    fetches_prune(&listing->account->event_fetches);
    if (!listing_has_readable_streams(listing)) {
        listing_drop_windows(listing);
        listing->walk.kind = WALK_NONE;
    }
}

/* A stream's views go with it. A requested re-list has not read a stream if it missed a view. */
static void block_with_views(struct listing *listing, struct selected_stream *selected,
                             const json_t *cause, int64_t due)
{
    struct listing *other;

    block_stream(listing, selected, cause, due);
    if (selected->via && !stream_has_failed(listing, selected))
        return;
    TAILQ_FOREACH (other, &listing->backfill->listings, link)
        for (size_t i = 0; other->relist == listing->relist && i < other->stream_count; i++) {
            struct selected_stream *each = &other->streams[i];

            if (each->resource != selected->resource || each->blocked)
                continue;
            each->skipped_since = selected->skipped_since;
            block_stream(other, each, cause, due);
            if (other != listing)
                drop_unwanted_work(other);
        }
}

void listing_block(struct listing *listing, const struct resource *resource, const json_t *cause)
{
    for (struct selected_stream *selected = listing->streams;
         selected < listing->streams + listing->stream_count; selected++)
        if (!selected->blocked && (resource_descends_from(selected->resource, resource) ||
                                   resource_descends_from(selected->via, resource)))
            block_with_views(listing, selected, cause, 0);
    drop_unwanted_work(listing);
}

static bool has_other_streams(const struct listing *listing)
{
    const struct listing *other;

    TAILQ_FOREACH (other, &listing->backfill->listings, link)
        if (other != listing && !other->relist && !other->is_view &&
            listing_has_readable_streams(other))
            return true;
    return false;
}

static bool platform_has_read(const struct listing *listing, const struct selected_stream *selected)
{
    struct listing *own;
    const struct selected_stream *same = listings_find_stream(
        listing->backfill->platform, selected->resource, selected->via, NULL, &own);

    return same && (own->history.listed_at || own->walk.requests) && !stream_is_skipped(own, same);
}

static bool may_skip(const struct listing *listing, const struct selected_stream *selected,
                     const struct reply *reply, const struct retry *retry)
{
    const struct account *account = listing->account;
    const struct stream *stream = reader_selection(account->reader, selected->resource)->stream;
    bool is_named = stream && stream->named && !stream_is_optional(selected);
    /* Stored rows show that the stream has loaded, though an edit has since dropped its state. */
    bool has_loaded = listing->history.listed_at || listing->walk.requests ||
                      (listing->walk.checks && !selected->skipped_since);

    if (listing->relist)
        return account_skips(listing->backfill, selected);
    /* If the product is off, the lost rows were those of connected accounts. */
    if (stream && stream->was_emptied && !account->connected && !selected->via &&
        !reply_says_product_is_off(reply))
        return false;
    if (has_loaded || (is_named && !(account->connected && reply_says_product_is_off(reply))))
        return false;
    /* If a connected account denies every stream, the key lacks its Connect permissions. */
    if (account->connected && reply->status == 403 && !listing->is_view &&
        !has_other_streams(listing))
        return false;
    /* The stream would show as complete, with none of the connected accounts' rows. */
    if (account->connected && reply_says_key_lacks_permission(reply) &&
        platform_has_read(listing, selected))
        return false;
    /* Skip at once if the refusal is known to be permanent. */
    return !retry->is_awaited || selected->skipped_since ||
           (account->connected && account_skips(listing->backfill->platform, selected));
}

void listing_skip_streams(struct listing *listing, const struct reply *reply, struct retry retry)
{
    int64_t now = reader_now(listing->account->reader);

    if (reply->outcome == OUTCOME_BROKEN || reply->outcome == OUTCOME_MALFORMED)
        return;
    for (struct selected_stream *selected = listing->streams;
         selected < listing->streams + listing->stream_count; selected++) {
        if (selected->blocked || !may_skip(listing, selected, reply, &retry))
            continue;
        selected->skipped_since = selected->skipped_since ? selected->skipped_since : retry.since;

        int64_t pause = owed_pause((now - selected->skipped_since) * SKIPPED_BACKOFF, LONGEST_SKIP);

        block_with_views(listing, selected, retry.cause,
                         now + (reply_says_product_is_off(reply) ? LONGEST_SKIP : pause));
    }
    drop_unwanted_work(listing);
}
