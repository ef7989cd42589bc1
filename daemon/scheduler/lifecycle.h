/*
 * Moves pipelines through their workflow. A transition, its history row and the next job are
 * written in the caller's transaction. `pipeline` is a row, which is changed in place.
 */
#pragma once

#include "store/transaction.h"
#include "workflows/pipeline_workflow.h"

/*
 * Takes in what a person has done to the row: raises its generation, supersedes its jobs, and saves
 * it. A pause takes effect only once no job is running, so that "paused" means no more requests.
 * `actor` is NULL if the daemon itself asks.
 */
void lifecycle_request(struct transaction *transaction, json_t *pipeline, enum trigger trigger,
                       const char *actor, const char *detail);
/* Has the pipeline's job try failed streams and owed work again now, and saves the row. */
void lifecycle_retry(struct transaction *transaction, json_t *pipeline);
/* Completes a pause that was waiting for a job which has now ended. The caller saves the row. */
void lifecycle_catch_up(struct transaction *transaction, json_t *pipeline);

/*
 * Makes the transition for a step's result, and returns it. The caller saves the row and arranges
 * the next job.
 */
const struct transition *lifecycle_advance(struct transaction *transaction, json_t *pipeline,
                                           enum trigger trigger, const char *detail);
