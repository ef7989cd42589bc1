/*
 * Moves a verify or a resync through its workflow. Its job is never claimed: the pipeline's own
 * sync runs carry it, so the pipeline keeps one writer. A pipeline has at most one that is open.
 */
#pragma once

#include "store/transaction.h"

/*
 * Opens one, with `request` for the engine's `job`, and returns its row. Returns the open one
 * instead if that is the same, and fails if it differs.
 */
json_t *relist_request(struct transaction *transaction, const json_t *pipeline, const char *kind,
                       json_t *request, const char *actor);
/* The `job` for a sync run that is beginning, or NULL. One waits for the end of a first load. */
json_t *relist_begin(struct transaction *transaction, const json_t *pipeline);

/* These do nothing if none is open. */

/* Takes in the `source.job` of a run's progress. The caller saves the row. */
void relist_note(struct transaction *transaction, json_t *pipeline, const json_t *progress);
void relist_fail(struct transaction *transaction, const json_t *pipeline, json_t *error);
void relist_cancel(struct transaction *transaction, const json_t *pipeline, const char *actor,
                   const char *reason);
