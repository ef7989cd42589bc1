/*
 * From a stored pipeline to the one that the engine runs: credentials are filled in, and the keys
 * that setup has pinned outlive edits. The JSON returned belongs to the transaction.
 */
#pragma once

#include "engine/pipeline.h"
#include "store/transaction.h"

/* The credential that a side names. NULL if it names none, or on failure. */
json_t *configs_credential(struct transaction *transaction, const json_t *document, enum side side);
/* A copy of a pipeline's document with its credentials filled in. NULL on failure. */
json_t *configs_fill(struct transaction *transaction, const json_t *document);
/* The same, for a pipeline's row. */
json_t *configs_of(struct transaction *transaction, const json_t *pipeline);

/*
 * Stores the keys in which `config`, from a `control` message, differs from the config in `sent`.
 * Does nothing if that side has been edited since. The generation stays.
 */
void configs_pin(struct transaction *transaction, json_t *pipeline, enum side side,
                 const json_t *sent, json_t *config);
/* Gives the document `edited` the pinned keys of `stored` that it leaves out. */
void configs_keep_pins(struct transaction *transaction, json_t *pipeline, const json_t *stored,
                       json_t *edited);

/* Whether two pipelines select other streams, or adjust them differently. */
bool configs_differ_in_streams(const json_t *one, const json_t *other);

/*
 * Notes in the row that its filled-in form goes from `before` (NULL if it is new) to `after`. Fails
 * if that moves it to another account. The caller saves the row.
 */
void configs_replace(struct transaction *transaction, json_t *pipeline, const json_t *before,
                     const json_t *after);
