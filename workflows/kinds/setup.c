/* setup: pins the account, makes the tables and the webhook endpoint, and claims the streams. */
#include "common/clock.h"
#include "common/text.h"
#include "workflows/kinds/step.h"
#include "workflows/kinds/step_retry.h"

static bool is_wanted(const struct pipeline_state *state)
{
    (void)state;
    return true;
}

static bool prepare(struct pipeline_state *state, struct job *job, struct run_request *request)
{
    (void)state, (void)job;
    request->operation = OPERATION_SETUP;
    return true;
}

static struct outcome finish(struct pipeline_state *state, struct job *job,
                             const struct job_report *report)
{
    const struct run_report *run = report->run;

    /* A setup that fails by itself takes back what it has made. */
    if (!run->error || text_equal(run->error->code, "worker_died"))
        step_note_side_effects(state, report);
    if (run->error || run->has_more)
        return step_retry(state, job, report);
    /* The pipeline's last error stays, since a good setup does not show that the sync will work. */
    if (state_job_is_current(state, job))
        state->pipeline.setup_warning = arena_error(state->arena, run->warnings);
    return (struct outcome){.event = ON_SET_UP};
}

const struct job_kind setup_job = {
    .name = "setup",
    .workflow = &run_workflow,
    .phases = SETUP_PHASES,
    .is_wanted = is_wanted,
    .time_limit = HOUR,
    .prepare = prepare,
    .note = step_note,
    .finish = finish,
};
