#include "connectors/stripe/report.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/schedule.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/events/poller.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

void usage_from_json(struct usage *usage, const json_t *json)
{
    *usage = (struct usage){.day = json_int_or(json, "day", 0),
                            .recent_reads = json_number_or(json, "recent_reads", 0),
                            .recent_seconds = json_number_or(json, "recent_seconds", 0),
                            .updated_at = json_int_or(json, "updated_at", 0)};
    for (size_t i = 0; i < COUNT_OF(usage->reads); i++)
        usage->reads[i] = json_integer_value(json_array_get(json_object_get(json, "reads"), i));
}

void usage_add_reads(struct usage *usage, int64_t reads)
{
    usage->counted -= reads;
}

static void update_pace(struct usage *usage, const struct reader *reader)
{
    int64_t now = reader_now(reader);
    double elapsed = usage->updated_at ? (double)MAX(now - usage->updated_at, 0) : 0;
    double kept = exp(-elapsed / HOUR);

    usage->recent_reads =
        usage->recent_reads * kept + (double)(reader->change_reads - usage->changes_counted);
    usage->recent_seconds = usage->recent_seconds * kept + elapsed;
    usage->changes_counted = reader->change_reads;
    usage->updated_at = now;
}

static void usage_update(struct usage *usage, const struct reader *reader)
{
    size_t last = COUNT_OF(usage->reads) - 1;
    int64_t today = MAX(reader_now(reader) / DAY, usage->day);
    int64_t requests = client_counts(reader->client).requests;

    for (int64_t passed = MIN(today - usage->day, (int64_t)last + 1); passed > 0; passed--) {
        memmove(usage->reads, usage->reads + 1, last * sizeof *usage->reads);
        usage->reads[last] = 0;
    }
    usage->day = today;
    usage->reads[last] += requests - usage->counted;
    usage->counted = requests;
    update_pace(usage, reader);
}

json_t *usage_to_json(struct usage *usage, const struct reader *reader)
{
    json_t *reads = json_array();

    usage_update(usage, reader);
    for (size_t i = 0; i < COUNT_OF(usage->reads); i++)
        json_array_append_new(reads, json_integer(usage->reads[i]));
    return json_pack("{sI so sf sf sI}", "day", (json_int_t)usage->day, "reads", reads,
                     "recent_reads", round(usage->recent_reads * 1000) / 1000, "recent_seconds",
                     round(usage->recent_seconds), "updated_at", (json_int_t)usage->updated_at);
}

static json_t *time_or_null(int64_t seconds)
{
    return seconds ? json_string(time_format(seconds).text) : json_null();
}

static json_t *describe_streams(const struct account_sync *sync,
                                const struct connected_summary *connected)
{
    json_t *streams = json_object();
    const struct listing *listing;

    TAILQ_FOREACH (listing, &sync->backfill.listings, link)
        for (size_t i = 0; i < listing->stream_count; i++) {
            const struct selected_stream *selected = &listing->streams[i];
            bool unstarted = !listing->history.listed_at && listing->walk.kind == WALK_NONE;

            if (selected->blocked || (selected->via && listing_is_skipped(listing)))
                continue;

            json_t *stream = json_child(streams, selected->resource->name);
            double fraction = unstarted ? 0 : round(listing_fraction(listing) * 1000) / 1000;

            json_object_set_new(stream, "fraction",
                                json_real(fmin(fraction, json_number_or(stream, "fraction", 1))));
            if (listing->walk.kind == WALK_LOAD && listing->windows && !selected->via)
                json_object_set_new(stream, "completed_ranges",
                                    window_gaps(listing->windows, listing->walk.gte,
                                                MIN(listing->walk.lt, listing->walk.stamp + 1)));
            if (listing->relist || selected->via)
                continue;
            json_object_set_new(stream, "mended", json_integer(selected->mended));
            json_object_set_new(stream, "synced_through",
                                time_or_null(MIN(watermark_of_stream(listing, selected),
                                                 connected->synced_through)));
            json_object_set_new(
                stream, "listed_at",
                time_or_null(MIN(watermark_listed_at(listing, selected), connected->listed_at)));
        }
    return streams;
}

/*
 * Monthly reads: idle reads plus the current rate, or the quieter of the last two days if higher.
 */
static double projected_reads(const struct account_sync *sync, const struct usage *usage,
                              size_t accounts)
{
    const int64_t *today = &usage->reads[COUNT_OF(usage->reads) - 1];
    double idle = events_idle_reads(&sync->events);
    const struct listing *listing;

    TAILQ_FOREACH (listing, &sync->backfill.listings, link)
        idle += listing_idle_reads(listing);
    double busy = 30.0 * DAY * usage->recent_reads / fmax(usage->recent_seconds, MINUTE);

    return fmax(fmin(idle * (double)accounts + busy, 1e15),
                30.0 * (double)MIN(today[-1], today[-2]));
}

json_t *report_make(const struct account_sync *sync, const struct connected_summary *connected,
                    const struct watermark *watermark, struct usage *usage)
{
    struct client_counts counts = client_counts(sync->account.reader->client);
    double due_in = fmin(account_sync_due_in(sync, watermark->retry_due), connected->due_in);
    double interval = events_longest_interval(&sync->events);
    json_int_t used = 0;

    usage_update(usage, sync->account.reader);
    for (size_t i = 0; i < COUNT_OF(usage->reads); i++)
        used += usage->reads[i];

    json_t *report = json_pack(
        "{sb sf ss? sI sI s{sI sI} so}", "loaded",
        backfill_is_loaded(&sync->backfill) && connected->all_loaded, "next_run_in",
        round(due_in * 1000) / 1000, "waiting_on",
        counts.last_failure ? counts.last_failure->message : watermark->waiting_on, "requests",
        (json_int_t)counts.requests, "throttled", (json_int_t)counts.throttled, "reads",
        "last_30_days", used, "projected",
        (json_int_t)projected_reads(sync, usage, 1 + connected->count - connected->revoked),
        "streams", describe_streams(sync, connected));

    /* The writer's thread gets its own copies. */
    json_object_update_new(
        report,
        json_pack("{so sf so so*}", "synced_through",
                  time_or_null(MIN(watermark->through, connected->synced_through)), "interval",
                  isfinite(interval) ? interval
                                     : (double)sync->account.reader->config.reconcile_interval,
                  "owed", json_deep_copy(watermark->owed), "warning",
                  json_deep_copy(watermark->warning)));
    if (counts.last_failure)
        json_object_set_new(report, "retrying", error_show(counts.last_failure));
    json_set_nonzero(report, "compared", sync->account.reader->compared);
    if (sync->account.reader->config.has_connected_accounts)
        json_object_set_new(report, "accounts",
                            json_pack("{sI sI sI}", "connected", (json_int_t)connected->count,
                                      "loaded", (json_int_t)connected->loaded, "revoked",
                                      (json_int_t)connected->revoked));
    return report;
}
