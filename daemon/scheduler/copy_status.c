#include "scheduler/copy_status.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

#include <sys/param.h>

/* Anyone can send a bad webhook, so a refusal is written only this often. */
enum { REFUSAL_INTERVAL_MS = 60 * 1000 };

static void set_or_clear(json_t *pipeline, const char *column, json_t *value)
{
    json_object_set(pipeline, column, json_is_object(value) ? value : json_null());
}

/* A source that says nothing of it leaves it as it was. */
static void note_synced_through(json_t *pipeline, const json_t *source, int64_t now)
{
    int64_t through = json_time_or(source, "synced_through", -1);
    int64_t behind_since =
        json_int_or(pipeline, "unsynced_since", json_int_or(pipeline, "synced_through", now));

    if (through < 0 && !json_is_null(json_object_get(source, "synced_through")))
        return;
    json_object_del(pipeline, "synced_through");
    json_object_del(pipeline, "unsynced_since");
    if (through >= 0)
        json_object_set_new(pipeline, "synced_through", json_integer(through * 1000));
    else if (json_flag_or(source, "loaded", false))
        json_object_set_new(pipeline, "unsynced_since", json_integer(behind_since));
}

void health_withdraw_claim(json_t *pipeline)
{
    json_set_nonzero(pipeline, "unsynced_since", json_int_or(pipeline, "synced_through", 0));
    json_object_del(pipeline, "synced_through");
}

/* Consumes `streams`, the differing rows by name. */
static void set_drift(json_t *pipeline, json_t *streams, int64_t found_at)
{
    json_int_t rows = 0;
    const char *name;
    json_t *count;

    json_object_foreach (streams, name, count)
        rows += json_integer_value(count);

    AUTO_JSON json_t *drift =
        json_pack("{sI sI so}", "rows", rows, "found_at", (json_int_t)found_at, "streams", streams);

    set_or_clear(pipeline, "drift", rows ? drift : NULL);
}

/* No verify could clear the drift of a stream that is no longer synced. */
static void drop_drift_of_removed_streams(json_t *pipeline, const json_t *streams)
{
    json_t *drifted = json_at(pipeline, "drift.streams"), *count;
    const char *name;
    void *next;

    if (!drifted || !json_object_size(streams))
        return;
    json_object_foreach_safe (drifted, next, name, count)
        if (!json_object_get(streams, name))
            json_object_del(drifted, name);
    set_drift(pipeline, json_incref(drifted),
              json_integer_value(json_at(pipeline, "drift.found_at")));
}

void health_note_progress(json_t *pipeline, const json_t *progress, int64_t now)
{
    const json_t *source = json_object_get(progress, "source");
    json_int_t owed = 0;
    json_t *each;
    size_t i;

    note_synced_through(pipeline, source, now);
    json_array_foreach (json_object_get(progress, "owed"), i, each)
        owed += json_int_or(each, "count", 1);
    json_object_update_new(pipeline,
                           json_pack("{sI sI}", "owed_count", owed, "source_interval_ms",
                                     (json_int_t)(1000 * json_number_or(source, "interval", 0))));
    set_or_clear(pipeline, "source_warning", json_object_get(source, "warning"));
    drop_drift_of_removed_streams(pipeline, json_object_get(progress, "streams"));
}

void health_note_setup(json_t *pipeline, json_t *warning, int64_t now)
{
    json_int_t since = json_int_or(pipeline, "setup_warned_at", now);
    json_int_t retry_at = now + 1000 * owed_pause((now - since) / 1000, HOUR);

    set_or_clear(pipeline, "setup_warning", warning);
    json_object_set_new(pipeline, "setup_warned_at", warning ? json_integer(since) : json_null());
    json_object_set_new(pipeline, "setup_retry_at", warning ? json_integer(retry_at) : json_null());
}

bool health_note_webhook(json_t *pipeline, json_t *refusal, int64_t now)
{
    int64_t noted_at = json_int_or(pipeline, "webhook_refused_at", 0);
    bool same =
        json_equal(json_object_get(refusal, "code"), json_at(pipeline, "webhook_warning.code"));

    if (refusal ? same && llabs(now - noted_at) < REFUSAL_INTERVAL_MS : !noted_at)
        return false;
    set_or_clear(pipeline, "webhook_warning", refusal);
    json_object_set_new(pipeline, "webhook_refused_at", refusal ? json_integer(now) : json_null());
    return true;
}

void health_note_relist(json_t *pipeline, const json_t *request, json_t *streams, int64_t now)
{
    int64_t found_at = json_integer_value(json_at(pipeline, "drift.found_at"));
    json_t *drifted = json_object(), *stream;
    const char *name;

    json_object_update(drifted, json_at(pipeline, "drift.streams"));
    json_object_foreach (streams, name, stream) {
        int64_t rows = json_int_or(stream, "remaining", 0);

        if (rows)
            found_at = now;
        /* What was read in part can add to the differences that are known, but clears none. */
        if (!text_equal(json_text(stream, "status"), "completed") ||
            json_object_get(request, "time_range"))
            rows = MAX(rows, json_int_or(drifted, name, 0));
        json_object_del(drifted, name);
        json_set_nonzero(drifted, name, rows);
    }
    set_drift(pipeline, drifted, found_at);
}

static bool is_within_a_day(const json_t *pipeline, const char *column, int64_t now)
{
    return now - json_int_or(pipeline, column, 0) <= DAY * 1000L;
}

static json_t *restored_warning(const json_t *pipeline)
{
    return json_pack("{ss so so}", "code", "destination_restored", "message",
                     json_sprintf("the destination has lost commits, as if it was restored from an "
                                  "older backup (noticed at %s)",
                                  time_format(json_int_or(pipeline, "restored_at", 0) / 1000).text),
                     "hint",
                     json_sprintf("it catches up by itself; to check, run: syncctl pipeline "
                                  "verify %s",
                                  json_text(pipeline, "id")));
}

json_t *health_warning(const json_t *pipeline, int64_t now)
{
    json_t *warnings[] = {
        json_object_get(pipeline, "source_warning"),
        json_object_get(pipeline, "setup_warning"),
        is_within_a_day(pipeline, "webhook_refused_at", now)
            ? json_object_get(pipeline, "webhook_warning")
            : NULL,
    };

    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (json_is_object(warnings[i]))
            return json_incref(warnings[i]);
    return is_within_a_day(pipeline, "restored_at", now) ? restored_warning(pipeline) : NULL;
}

json_t *health_drift(const json_t *pipeline)
{
    const json_t *drift = json_object_get(pipeline, "drift");

    if (!json_is_object(drift))
        return NULL;
    return json_pack("{sO ss}", "rows", json_object_get(drift, "rows"), "found_at",
                     time_format_ms(json_int_or(drift, "found_at", 0)).text);
}
