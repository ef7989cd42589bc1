#include "connectors/stripe/relist.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/schedule.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/backfill/verify_range.h"
#include "connectors/stripe/events/poller.h"

#include <math.h>
#include <sys/param.h>

/* How long to wait for the event that may explain a difference. */
enum { SETTLE_SECONDS = 10 };

void relist_init(struct relist *relist, struct reader *reader, const json_t *global)
{
    const json_t *saved = json_object_get(global, "job");
    const struct relist_request *request = &reader->request->options->relist;

    *relist = (struct relist){.request = request->id ? request : NULL};
    if (!text_equal(json_text(saved, "id"), relist_id(relist->request))) {
        record_queue_clear_marks(reader->queue);
        saved = NULL;
    }
    relist->result = json_deep_copy(json_object_get(saved, "streams"));
    reader->relist = relist->result ? NULL : relist->request;
    reader->poll_by_ms =
        MIN(json_int_or(saved, "poll_by_ms", 0), clock_wall_ms() + SETTLE_SECONDS * 1000L);
}

void relist_release(struct relist *relist)
{
    json_decref(relist->result);
}

static bool has_differences(json_t *findings)
{
    const char *name;
    json_t *stream;

    json_object_foreach (findings, name, stream)
        if (json_int_or(stream, "remaining", 0))
            return true;
    return false;
}

/* Why the stream was not listed, or not for all accounts; NULL if it was. */
static json_t *message_for(const struct selected_stream *selected, bool search_failed,
                           long long left_out)
{
    if (selected->blocked)
        return json_string(selected->blocked->reason);
    if (search_failed)
        return json_string("the connected accounts could not be listed");
    return left_out ? json_sprintf("left out %lld connected account%s that could not be read",
                                   left_out, left_out == 1 ? "" : "s")
                    : NULL;
}

/* Merges the findings with each stream's status, and frees the re-list's listings. */
static json_t *conclude(struct account_sync *own, const struct connected_accounts *connected,
                        const json_t *findings)
{
    AUTO_JSON json_t *misses = connected_relist_misses(connected);
    struct connected_summary accounts = connected_summarize(connected);
    /* An account that has left is not counted as lost, unless all have left. */
    bool lost = accounts.revoked > (accounts.left < accounts.count ? accounts.left : 0) ||
                accounts.search_failed;
    json_t *result = json_object();

    for (struct listing *listing = TAILQ_FIRST(&own->backfill.listings), *next; listing;
         listing = next) {
        next = TAILQ_NEXT(listing, link);
        if (!listing->relist)
            continue;
        for (const struct selected_stream *selected = listing->streams;
             selected < listing->streams + listing->stream_count; selected++) {
            const char *name = selected->resource->name;
            int64_t missed = json_int_or(misses, name, 0);
            bool is_skipped = selected->blocked && !stream_has_failed(listing, selected) && !missed;
            const char *status = is_skipped                            ? "skipped"
                                 : selected->blocked || missed || lost ? "errored"
                                                                       : "completed";

            record_queue_state(own->account.reader->queue, selected->key, NULL, true);
            if (selected->via)
                continue;
            json_object_set_new(result, name,
                                json_pack("{ss so*}", "status", status, "message",
                                          message_for(selected, accounts.search_failed,
                                                      (int64_t)accounts.revoked + missed)));
            if (range_is_verified(listing) && !listing->range)
                json_object_update_missing_new(
                    json_object_get(result, name),
                    json_pack("{ss}", "message", "compared in full, and not only in the range"));
            json_object_update(json_object_get(result, name), json_object_get(findings, name));
        }
        TAILQ_REMOVE(&own->backfill.listings, listing, link);
        listing_free(listing);
    }
    return result;
}

static bool has_settled(const struct account_sync *own)
{
    const struct reader *reader = own->account.reader;
    double wait = (double)(reader->poll_by_ms - clock_wall_ms()) / 1000;

    if (wait > 0)
        client_wake_at(reader->client, clock_monotonic() + wait);
    return wait <= 0 && (!reader->polls || own->events.polled_ms >= reader->poll_by_ms) &&
           !events_are_unfinished(&own->events);
}

bool relist_advance(struct relist *relist, struct account_sync *own,
                    const struct connected_accounts *connected)
{
    struct reader *reader = own->account.reader;
    bool compares = relist->request && relist->request->compares;

    if (!reader->relist || !listings_have_relisted(&own->backfill) || !has_settled(own) ||
        connected_summarize(connected).owes_work)
        return false;

    AUTO_JSON json_t *findings = compares ? record_queue_tally(reader->queue) : json_object();

    if (!findings)
        return false;
    if (has_differences(findings) && !reader->poll_by_ms) {
        reader->poll_by_ms =
            clock_wall_ms() + 1000 * MIN(SETTLE_SECONDS, reader->config.events_overlap);
        return true;
    }
    relist->result = conclude(own, connected, findings);
    reader->relist = NULL;
    reader->poll_by_ms = 0;
    return true;
}

json_t *relist_state(const struct relist *relist, const struct reader *reader)
{
    if (!relist->request)
        return NULL;
    return json_pack("{ss sI so*}", "id", relist->request->id, "poll_by_ms",
                     (json_int_t)reader->poll_by_ms, "streams", json_deep_copy(relist->result));
}

json_t *relist_report(const struct relist *relist, const struct account_sync *own,
                      const struct connected_summary *connected)
{
    double done = 0, total = 0;
    const struct listing *listing;

    if (!relist->request)
        return NULL;
    /* Estimate each walk's size from the stream's last walk. */
    TAILQ_FOREACH (listing, &own->backfill.listings, link) {
        const struct listing *usual;
        double weight = 1;

        TAILQ_FOREACH (usual, &own->backfill.listings, link)
            if (usual->root == listing->root)
                weight = fmax(weight, (double)usual->history.cost);
        total += listing->relist ? weight : 0;
        done += listing->relist ? weight * listing_fraction(listing) : 0;
    }
    double fraction =
        (done / fmax(total, 1) + (double)connected->relist_done) / (double)(1 + connected->count);

    return json_pack("{ss sb sf so*}", "id", relist->request->id, "done", relist->result != NULL,
                     "fraction", relist->result ? 1 : fmin(round(fraction * 1000) / 1000, 0.99),
                     "streams", json_deep_copy(relist->result));
}
