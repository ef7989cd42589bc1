/* Decides what a pipeline is to do next. Every command and every report ends with this. */
#pragma once

#include "workflows/state.h"

/* Whether a job of this kind, with no client, may run now. */
bool workflow_allows(const struct pipeline_state *state, const struct job_kind *kind);

/*
 * Brings the jobs in line with the pipeline's phase: adds those that are wanted, closes those that
 * no longer are, and queues or holds the rest. Completes a pause once nothing runs. Jobs of unknown
 * kinds are left alone. Calling it twice changes nothing more.
 */
void workflow_plan(struct pipeline_state *state);
