/*
 * Whether a pipeline may write a destination that something else has written since it last did.
 *
 * Only a creation or a start takes a destination over. Every other run yields, before it writes:
 *   - to a writer from outside the store, which the destination tells by the `store_id`;
 *   - to a later state of this store, which means that the store was restored.
 *
 * The destination tells the second by the epoch. A job's own epoch follows the clock, so it would
 * pass any earlier writer. A run shows the pipeline's `fence` instead, which rises by one with each
 * claim, and catches up with the job's epoch only once the destination has let that run in.
 */
#pragma once

#include "workflows/job_kind.h"

/* Gives the request of a claimed job its `epoch`, `store_id` and `yields`. */
void takeover_identify(const struct pipeline *pipeline, const struct job *job,
                       struct run_request *request);
/* Notes that the destination has let the job's run in. */
void takeover_confirm(struct pipeline *pipeline, const struct job *job);
/* For a start: the next run takes the destination over. */
void takeover_allow(struct pipeline_state *state);

bool takeover_met_another_writer(const struct error *error);
/* Whether the run was fenced off because the store has been restored. */
bool takeover_met_restore(const struct pipeline *pipeline, const struct run_report *run);
/* Begins the pause that follows. Call workflow_plan afterwards. */
void takeover_pause_restored(struct pipeline_state *state);
