/* retry_setup: sets the source up again while that has left a warning, such as for a webhook. */
#include "common/clock.h"
#include "driver/backoff.h"
#include "workflows/job_kind.h"

static bool is_wanted(const struct pipeline_state *state)
{
    return state->pipeline.setup_warning != NULL;
}

static bool prepare(struct pipeline_state *state, struct job *job, struct run_request *request)
{
    (void)state, (void)job;
    request->operation = OPERATION_SETUP;
    request->only = RUN_SOURCE_ONLY;
    return true;
}

static struct outcome finish(struct pipeline_state *state, struct job *job,
                             const struct job_report *report)
{
    const struct run_report *run = report->run;

    if (run->has_more)
        return (struct outcome){.repeats = true, .is_long = report->is_slow};
    if (!run->error && state_job_is_current(state, job))
        state->pipeline.setup_warning = arena_error(state->arena, run->warnings);
    return (struct outcome){
        .repeats = true,
        .delay = backoff_after_block((state->now - job->created_at) / 1000, state->chance),
        .is_long = report->is_slow,
    };
}

const struct job_kind retry_setup_job = {
    .name = "retry_setup",
    .workflow = &run_workflow,
    .phases = SYNC_PHASES,
    .is_wanted = is_wanted,
    .first_delay = 2,
    .time_limit = HOUR,
    .prepare = prepare,
    .finish = finish,
};
