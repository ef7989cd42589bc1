#include "connectors/stripe/sync/probe_offer.h"

#include "common/json.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/events/probe_cursor.h"

#include <sys/param.h>

static json_t *offer_gate(const struct account_sync *sync)
{
    struct probe_cursor cursor = {.base_ms = sync->events.polled_ms};

    return json_pack("{so sb}", "cursor", probe_cursor_render(&cursor), "is_gate", true);
}

/* Whether the account's next run would do nothing but poll, if it began now. */
static bool is_idle(const struct account_sync *sync, const struct watermark *watermark)
{
    const struct reader *reader = sync->account.reader;

    return !reader->failed && !reader->relist && !reader->config.websocket &&
           !reader->config.has_connected_accounts && backfill_is_loaded(&sync->backfill) &&
           !account_sync_is_unfinished(sync) && watermark->retry_due == NO_BOUND &&
           !json_array_size(watermark->owed) && !watermark->warning;
}

static int64_t skipped_due_at(const struct backfill *backfill)
{
    const struct listing *listing;
    int64_t due = NO_BOUND;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0; i < listing->stream_count; i++)
            if (listing->streams[i].blocked)
                due = MIN(due, listing->streams[i].blocked->due);
    return due;
}

/* The streams that only the events' cursor holds back. */
static json_t *following_streams(const struct account_sync *sync, int64_t through)
{
    const struct listing *listing;
    json_t *names = json_array();

    TAILQ_FOREACH (listing, &sync->backfill.listings, link)
        for (size_t i = 0; i < listing->stream_count; i++) {
            const struct selected_stream *selected = &listing->streams[i];

            if (!selected->blocked && !selected->via &&
                account_events_cover(&sync->account, selected->resource) &&
                watermark_of_stream(listing, selected) >= through)
                json_array_append_new(names, json_string(selected->resource->name));
        }
    return names;
}

json_t *probe_offer(const struct account_sync *sync, const struct watermark *watermark)
{
    const struct reader *reader = sync->account.reader;
    struct client_counts counts = client_counts(reader->client);
    int64_t walk_due = backfill_due_at(&sync->backfill);
    struct probe_cursor cursor;

    if (!reader->request->options->scheduled || !reader->polls)
        return NULL;
    if (counts.requests && !counts.has_reached)
        return offer_gate(sync);
    if (!is_idle(sync, watermark) || !probe_cursor_of(&sync->events, &cursor) ||
        watermark->through < probe_cursor_through(&cursor))
        return NULL;
    /* A stream without events is current until its sweep is due, so this bounds the claim too. */
    cursor.until = MIN(MIN(cursor.until, walk_due), skipped_due_at(&sync->backfill));
    cursor.wake_by = walk_due == NO_BOUND ? 0 : walk_due + 1 + WALK_SLACK;
    if (!probe_cursor_covers(&cursor, reader_now(reader), events_poll_due_in(&sync->events)))
        return NULL;
    return json_pack("{so so}", "cursor", probe_cursor_render(&cursor), "streams",
                     following_streams(sync, probe_cursor_through(&cursor)));
}
