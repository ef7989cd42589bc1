#include "workflows/takeover.h"

#include "common/text.h"
#include "workflows/redirect.h"

#define STORE_RESTORED "store_restored"

void takeover_identify(const struct pipeline *pipeline, const struct job *job,
                       struct run_request *request)
{
    request->yields = !pipeline->takes_over;
    request->epoch = request->yields ? pipeline->fence : job->epoch;
    request->store_id = pipeline->store_id;
}

void takeover_confirm(struct pipeline *pipeline, const struct job *job)
{
    pipeline->fence = job->epoch;
    /* A start that came while the run was under way is for the next run. */
    if (job->generation == pipeline->generation)
        pipeline->takes_over = false;
}

void takeover_allow(struct pipeline_state *state)
{
    const struct error *error = state->pipeline.last_error;

    state->pipeline.takes_over = true;
    if (takeover_met_another_writer(error) || (error && text_equal(error->code, STORE_RESTORED)))
        state_set_error(state, NULL);
}

bool takeover_met_another_writer(const struct error *error)
{
    return error && text_equal(error->code, "another_writer");
}

bool takeover_met_restore(const struct pipeline *pipeline, const struct run_report *run)
{
    return run->error && text_equal(run->error->code, "fenced") && !run->totals.has_opened &&
           !pipeline->takes_over;
}

void takeover_pause_restored(struct pipeline_state *state)
{
    struct error error;

    error_set(&error, ERROR_BLOCKED, STORE_RESTORED,
              "the store was restored, or is behind the destination, so the pipeline's settings "
              "may be out of date");
    error_hint(&error,
               "repeat any later edits, especially to excluded fields, then run: syncctl pipeline "
               "start %s",
               state->pipeline.id);
    state->pipeline.failing_since = 0;
    state->pipeline.takes_over = false;
    state_set_error(state, &error);
    workflow_redirect(state, DESIRED_PAUSED, false, NULL, error.message);
}
