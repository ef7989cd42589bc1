/* Points a pipeline at a new goal, or at the same one with a new document. */
#pragma once

#include "workflows/state.h"

/*
 * Raises the generation, stops the running job, closes the queued ones that the planner had added,
 * and makes the transition. `actor` is NULL for the daemon. Call workflow_plan afterwards.
 */
void workflow_redirect(struct pipeline_state *state, enum desired_status wish, bool is_edit,
                       const char *actor, const char *detail);
