/*
 * Whether a pipeline may write a destination that something else has written since it last did.
 *
 * Only a creation or a start takes a destination over. Every other run yields, before it writes:
 *   - to a writer from outside the store, which the destination tells by the `store_id`;
 *   - to a later state of this store, which means that the store was restored.
 *
 * The second is told by the epoch. A job's own epoch follows the clock, so it would pass any
 * earlier writer. A run shows the row's `fence` instead, which rises by one with each claim, and
 * catches up with the job's epoch only once the destination has let that run in.
 */
#pragma once

#include "store/transaction.h"

/* Gives the engine's request for a claimed job its `epoch`, `store_id` and `yields`. */
void takeover_identify(json_t *request, const json_t *pipeline, const json_t *job);
/* Notes that the destination has let the job's run in. */
void takeover_confirm(json_t *pipeline, const json_t *job);

/* Whether a run that failed with `error`, and was never let in, has found the store restored. */
bool takeover_found_restore(const json_t *pipeline, const json_t *error);
/* Pauses the pipeline of a restored store, with that as its error, and saves the row. */
void takeover_pause(struct transaction *transaction, json_t *pipeline);
/* The same for all that are active. */
void takeover_pause_all(struct transaction *transaction);

/* Whether the pipeline's error is one of the two, which only a start ends. */
bool takeover_is_awaited(const json_t *pipeline);
/* For a start: the next run takes the destination over. */
void takeover_allow(json_t *pipeline);
