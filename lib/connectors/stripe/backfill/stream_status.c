#include "connectors/stripe/backfill/stream_status.h"

#include "common/clock.h"
#include "common/json.h"
#include "engine/owed.h"

#include <assert.h>
#include <sys/param.h>

/* Most accounts have dozens of skipped streams, and each try costs a read. */
enum { SKIPPED_BACKOFF = 4, LONGEST_SKIP = 2 * DAY };

static void announce_stream(const struct listing *listing, const struct selected_stream *selected)
{
    const struct account *account = listing->account;
    const struct stream *stream = reader_selection(account->reader, selected->resource)->stream;
    bool loading = listing->walk.kind == WALK_LOAD || listing->walk.kind == WALK_RELIST;
    json_t *status;

    if (selected->inline_prices || account->connected)
        return;
    if (selected->blocked) {
        bool fails = stream_has_failed(listing, selected);

        status =
            json_pack("{ss ss ss}", "status", fails ? "error" : "skip", fails ? "error" : "reason",
                      selected->blocked->reason, "hint", selected->blocked->hint);
    } else if (loading) {
        int64_t gte = listing->walk.gte ? listing->walk.gte : account->created;

        status = json_pack("{ss s{ss ss}}", "status", "start", "time_range", "gte",
                           time_format(gte).text, "lt",
                           time_format(MIN(listing->walk.lt, listing->walk.stamp + 1)).text);
    } else if (listing->history.listed_at) {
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

/* A skipped stream stays skipped during a retry, until Stripe returns a page. */
static bool stream_is_skipped(const struct listing *listing, const struct selected_stream *selected)
{
    return selected->blocked ||
           (selected->skipped_since && !listing->history.listed_at && !listing->walk.requests);
}

bool listing_is_skipped(const struct listing *listing)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        if (!stream_is_skipped(listing, &listing->streams[i]))
            return false;
    return true;
}

static bool account_skips(const struct backfill *backfill, const struct resource *resource)
{
    const struct listing *listing = listings_find(backfill, resource);

    for (size_t i = 0; listing && i < listing->stream_count; i++)
        if (listing->streams[i].resource == resource)
            return stream_is_skipped(listing, &listing->streams[i]);
    return false;
}

bool stream_has_failed(const struct listing *listing, const struct selected_stream *selected)
{
    return selected->blocked && listing->relist &&
           !account_skips(listing->backfill, selected->resource);
}

static void set_wanted(struct fetch_queue *fetches, const struct selected_stream *selected)
{
    if (selected->inline_prices)
        fetches->wants_inline_prices = !selected->blocked;
    else
        fetches->wanted[selected->resource->index] = !selected->blocked;
}

void listing_update_wanted(struct listing *listing, const struct selected_stream *selected)
{
    set_wanted(&listing->fetches, selected);
    if (!listing->relist)
        set_wanted(&listing->account->event_fetches, selected);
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
    if (!selected->inline_prices)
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

void listing_block(struct listing *listing, const struct resource *resource, const json_t *cause)
{
    for (struct selected_stream *selected = listing->streams;
         selected < listing->streams + listing->stream_count; selected++)
        if (!selected->blocked && resource_descends_from(selected->resource, resource))
            block_stream(listing, selected, cause, 0);
    drop_unwanted_work(listing);
}

static bool has_other_streams(const struct listing *listing)
{
    const struct listing *other;

    TAILQ_FOREACH (other, &listing->backfill->listings, link)
        if (other != listing && !other->relist && listing_has_readable_streams(other))
            return true;
    return false;
}

static bool platform_has_read(const struct listing *listing, const struct resource *resource)
{
    const struct listing *own = listings_find(listing->backfill->platform, resource);

    return own && (own->history.listed_at || own->walk.requests) &&
           !account_skips(listing->backfill->platform, resource);
}

static bool may_skip(const struct listing *listing, const struct selected_stream *selected,
                     const struct reply *reply, const struct retry *retry)
{
    const struct account *account = listing->account;
    const struct stream *stream = reader_selection(account->reader, selected->resource)->stream;
    bool is_named = stream && stream->named && !selected->inline_prices;
    /* Stored rows show that the stream has loaded, though an edit has since dropped its state. */
    bool has_loaded = listing->history.listed_at || listing->walk.requests ||
                      (listing->walk.checks && !selected->skipped_since);

    if (listing->relist)
        return account_skips(listing->backfill, selected->resource);
    if (has_loaded || (is_named && !(account->connected && reply_says_product_is_off(reply))))
        return false;
    /* If a connected account denies every stream, the key lacks its Connect permissions. */
    if (account->connected && reply->status == 403 && !has_other_streams(listing))
        return false;
    /* The stream would show as complete, with none of the connected accounts' rows. */
    if (account->connected && reply_says_key_lacks_permission(reply) &&
        platform_has_read(listing, selected->resource))
        return false;
    /* Skip at once if the refusal is known to be permanent. */
    return !retry->is_awaited || selected->skipped_since ||
           (account->connected && account_skips(listing->backfill->platform, selected->resource));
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

        block_stream(listing, selected, retry.cause,
                     now + (reply_says_product_is_off(reply) ? LONGEST_SKIP : pause));
    }
    drop_unwanted_work(listing);
}
