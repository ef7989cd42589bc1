#include "workflows/probing.h"

#include "common/clock.h"
#include "common/json.h"
#include "workflows/backoff.h"
#include "workflows/kinds/step_retry.h"

#include <sys/param.h>

enum { FEWEST_PROBES = 4 };

/* NULL unless the pipeline has one that is queued. */
static struct job *queued_sync(const struct pipeline_state *state)
{
    struct job *job = state_open_job(state, &sync_job);

    return job && job->state == JOB_QUEUED ? job : NULL;
}

static bool may_probe(const struct pipeline_state *state, const struct job *job,
                      const struct run_report *run, const struct outcome *outcome)
{
    const struct pipeline *pipeline = &state->pipeline;

    if (!run->ended_with_source || !run->status.probe_cursor || !outcome->repeats ||
        outcome->wakes || job->state == JOB_STOPPING || !state_job_is_current(state, job))
        return false;
    if (run->status.probe_is_gate)
        return pipeline->phase == PHASE_READY && (!outcome->event || outcome->event == ON_LOADED);
    return outcome->event == ON_LOADED && !run->has_more && !outcome->is_long &&
           !job->retries_owed && pipeline->synced_through && !pipeline->owed_count;
}

void probing_begin(struct pipeline_state *state, const struct job *job,
                   const struct job_report *report, struct outcome *outcome)
{
    struct pipeline *pipeline = &state->pipeline;
    const struct run_status *status = &report->run->status;

    if (!may_probe(state, job, report->run, outcome))
        return;

    AUTO_FREE char *cursor = json_compact(status->probe_cursor);

    pipeline->probe_at = state->now + (int64_t)(outcome->delay * 1000);
    pipeline->probe_owner = job->owner;
    pipeline->probe_epoch = job->epoch;
    pipeline->probe_cursor = arena_text(state->arena, cursor);
    /* One poll more than an hour, so that the source's own hourly work comes first. */
    outcome->delay = backoff_spread(HOUR + MAX(outcome->delay, status->interval), state->chance);
}

void probing_end(struct pipeline_state *state)
{
    int64_t due = state->pipeline.probe_at;
    struct job *sync = due ? state_open_job(state, &sync_job) : NULL;

    if (sync) {
        sync->run_at = MIN(sync->run_at, due);
        sync->due_at = MIN(sync->due_at, due);
    }
    state->pipeline.probe_at = 0;
    state->pipeline.probe_owner = NULL;
}

void probing_note_quiet(struct pipeline *pipeline, const struct probe_result *result,
                        int64_t next_at)
{
    pipeline->synced_through = MAX(pipeline->synced_through, result->through * 1000);
    pipeline->probe_cursor = result->cursor;
    pipeline->probe_at = next_at;
}

void probing_hand_over(struct pipeline_state *state, bool slow)
{
    struct job *sync = queued_sync(state);

    if (sync)
        sync->is_long |= slow;
    state->pipeline.probe_at = MIN(state->pipeline.probe_at, state->now);
    probing_end(state);
}

void probing_note_silence(struct pipeline_state *state, const struct error *error, bool was_slow)
{
    struct job *sync = queued_sync(state);

    if (!sync) {
        probing_end(state);
        return;
    }
    struct outcome outcome = {.error = error, .failures = ++sync->failures};

    outcome.delay = backoff_after_transient(outcome.failures, state->chance);
    state->pipeline.probe_at = state->now + (int64_t)(outcome.delay * 1000);
    if (outcome.failures == 1 && !was_slow)
        return;
    sync->is_long = true;
    sync->last_error = arena_error(state->arena, error);
    step_record_error(state, sync, &outcome);
}

void probing_note_recovery(struct pipeline_state *state)
{
    struct job *sync = queued_sync(state);

    if (!sync)
        return;
    sync->failures = 0;
    sync->last_error = NULL;
    sync->is_long = false;
    state_set_error(state, NULL);
    /* A webhook does not wake a job that is failing. */
    if (state->pipeline.inbox_depth)
        sync->run_at = MIN(sync->run_at, state->now);
}

int64_t probing_limit(size_t fleet, double chance)
{
    return FEWEST_PROBES + (int64_t)((double)fleet * (1 - chance / 2));
}
