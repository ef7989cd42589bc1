/* What setup, sync and teardown record of the pipeline's present destination. */
#pragma once

#include "workflows/job_kind.h"

/* A kind's `note`: takes in what the run has learnt of the destination. */
void step_note(struct pipeline_state *state, struct job *job, const struct job_report *report);
/* Notes that the run may have made something that a teardown must undo. */
void step_note_side_effects(struct pipeline_state *state, const struct job_report *report);
