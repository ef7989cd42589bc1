#include "workflows/probing.h"

#include "driver/backoff.h"
#include "workflows/kinds/step_retry.h"
#include "workflows/plan.h"

#include <sys/param.h>

enum { FEWEST_PROBES = 4 };

/* NULL unless the pipeline has one that is queued. */
static struct job *queued_sync(const struct pipeline_state *state)
{
    struct job *job = state_open_job(state, &sync_job);

    return job && job->state == JOB_QUEUED ? job : NULL;
}

void probing_end(struct pipeline_state *state)
{
    int64_t due = state->pipeline.probe_at;
    struct job *sync = due ? state_open_job(state, &sync_job) : NULL;

    if (sync) {
        sync->run_at = MIN(sync->run_at, due);
        sync->due_at = MIN(sync->due_at, due);
    }
    state_drop_probes(state);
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

    if (sync) {
        sync->is_long |= slow;
        sync->has_news = !sync->is_long;
    }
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
    /* Webhooks may arrive all the same, and only a run applies them. */
    if (state_has_pushes(state))
        probing_end(state);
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
    if (state_has_pushes(state))
        sync->run_at = MIN(sync->run_at, state->now);
    /* A schedule may have waited for this. */
    workflow_plan(state);
}

int64_t probing_limit(size_t fleet, double chance)
{
    return FEWEST_PROBES + (int64_t)((double)fleet * (1 - chance / 2));
}
