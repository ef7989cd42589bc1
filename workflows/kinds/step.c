#include "workflows/kinds/step.h"

#include "workflows/kinds/release_destination.h"
#include "workflows/takeover.h"

void step_note(struct pipeline_state *state, struct job *job, const struct job_report *report)
{
    if (report->run->destination_id && report->has_present_destination)
        release_note_arrival(state, report->run->destination_id);
    if (report->run->totals.has_opened)
        takeover_confirm(&state->pipeline, job);
}

void step_note_side_effects(struct pipeline_state *state, const struct job_report *report)
{
    if (!report->may_have_run)
        return;
    state->pipeline.was_set_up = true;
    if (report->has_present_destination && !state->pipeline.destination_id)
        state->pipeline.destination_id = "";
}
