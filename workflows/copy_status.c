#include "workflows/copy_status.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

/* Anyone can send a bad webhook, so a refusal is written only this often. */
enum { REFUSAL_INTERVAL_MS = 60 * 1000 };

static void note_synced_through(struct pipeline_state *state, const struct run_status *status)
{
    struct pipeline *pipeline = &state->pipeline;
    int64_t behind_since = MAX(pipeline->unsynced_since, pipeline->synced_through);

    pipeline->synced_through = status->synced_through * 1000;
    pipeline->unsynced_since = 0;
    if (!status->synced_through && status->is_loaded)
        pipeline->unsynced_since = behind_since ? behind_since : state->now;
}

/* Consumes `streams`, the differing rows by name. */
static void set_drift(struct pipeline_state *state, json_t *streams)
{
    struct pipeline *pipeline = &state->pipeline;
    const char *name;
    json_t *count;

    arena_own(state->arena, streams);
    pipeline->drift_rows = 0;
    json_object_foreach (streams, name, count)
        pipeline->drift_rows += json_integer_value(count);
    pipeline->drift_streams = pipeline->drift_rows ? streams : NULL;
    if (!pipeline->drift_rows)
        pipeline->drift_found_at = 0;
}

/* No verify could clear the drift of a stream that is no longer synced. */
static void drop_drift_of_removed_streams(struct pipeline_state *state, const json_t *synced)
{
    json_t *drifted = json_deep_copy(state->pipeline.drift_streams), *count;
    const char *name;
    void *next;

    json_object_foreach_safe (drifted, next, name, count)
        if (!json_object_get(synced, name))
            json_object_del(drifted, name);
    set_drift(state, drifted);
}

void copy_status_note_progress(struct pipeline_state *state, const struct run_status *status)
{
    struct pipeline *pipeline = &state->pipeline;

    if (status->tells_synced_through)
        note_synced_through(state, status);
    pipeline->owed_count = status->owed_count;
    pipeline->source_interval_ms = (int64_t)(1000 * status->interval);
    pipeline->source_warning = arena_error(state->arena, status->warning);
    if (pipeline->drift_streams && json_object_size(status->streams))
        drop_drift_of_removed_streams(state, status->streams);
}

void copy_status_note_webhook(struct pipeline_state *state, const struct error *refusal)
{
    struct pipeline *pipeline = &state->pipeline;

    if (refusal && pipeline->webhook_warning &&
        text_equal(refusal->code, pipeline->webhook_warning->code) &&
        llabs(state->now - pipeline->webhook_refused_at) < REFUSAL_INTERVAL_MS)
        return;
    pipeline->webhook_warning = arena_error(state->arena, refusal);
    pipeline->webhook_refused_at = refusal ? state->now : 0;
}

void copy_status_note_relist(struct pipeline_state *state, const struct relist_request *request,
                             json_t *streams)
{
    const json_t *before = state->pipeline.drift_streams;
    json_t *drifted = before ? json_deep_copy(before) : json_object(), *stream;
    const char *name;

    json_object_foreach (streams, name, stream) {
        struct relist_finding finding = relist_finding_of(stream);
        int64_t rows = finding.differences;

        if (rows)
            state->pipeline.drift_found_at = state->now;
        /* A stream that was read in part can add to the known differences, but clears none. */
        if (!finding.is_complete || request->has_range)
            rows = MAX(rows, json_int_or(drifted, name, 0));
        json_object_del(drifted, name);
        json_set_nonzero(drifted, name, rows);
    }
    set_drift(state, drifted);
}

static bool is_within_a_day(int64_t moment, int64_t now)
{
    return moment && now - moment <= DAY * 1000L;
}

bool copy_status_warning(const struct pipeline *pipeline, int64_t now, struct error *warning)
{
    const struct error *stored[] = {
        pipeline->source_warning,
        pipeline->setup_warning,
        pipeline->schedule_warning,
        is_within_a_day(pipeline->webhook_refused_at, now) ? pipeline->webhook_warning : NULL,
    };

    for (size_t i = 0; i < COUNT_OF(stored); i++)
        if (stored[i]) {
            *warning = *stored[i];
            return true;
        }
    if (!is_within_a_day(pipeline->restored_at, now))
        return false;
    error_set(warning, ERROR_BLOCKED, "destination_restored",
              "the destination has lost commits, as if it was restored from an older backup "
              "(noticed at %s)",
              time_format(pipeline->restored_at / 1000).text);
    error_hint(warning, "syncd catches up automatically; to check, run: syncctl pipeline verify %s",
               pipeline->id);
    return true;
}
