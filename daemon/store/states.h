/*
 * Changing a pipeline: load its state, hand that to a function of workflows/, and save it. Loading
 * locks the pipeline's row until the transaction ends, and that lock covers its jobs and its inbox.
 */
#pragma once

#include "store/jobs.h"
#include "store/pipelines.h"
#include "workflows/state.h"

/* What states_load looks up, for the list of a step's lookups. */
#define STATE_LOOKUPS &pipeline_to_change, &unfinished_jobs

/* NULL if there is no such pipeline. */
struct pipeline_state *states_load(struct transaction *transaction, const char *id);
/* The same, but a missing pipeline fails the transaction. */
struct pipeline_state *states_require(struct transaction *transaction, const char *id);
/* Adds a pipeline in PHASE_NEW, with no document. NULL if the id is taken. */
struct pipeline_state *states_create(struct transaction *transaction, const char *id);

/*
 * Writes what has changed since the load or the last save, and the journal. New jobs get their ids.
 * A pipeline that is gone is deleted.
 */
void states_save(struct transaction *transaction, struct pipeline_state *state);
/* Deletes a pipeline whose state is loaded, in any phase. Its history is kept. */
void states_remove(struct transaction *transaction, const char *id);
