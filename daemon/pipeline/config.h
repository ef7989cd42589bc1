/*
 * From a stored pipeline to the one that the engine runs: credentials are filled in, and the keys
 * that setup has pinned outlive edits. The JSON returned belongs to the transaction.
 */
#pragma once

#include "engine/pipeline.h"
#include "store/transaction.h"
#include "workflows/pipeline.h"

/* The credential that a side names. NULL if it names none, or on failure. */
json_t *config_credential(struct transaction *transaction, const json_t *document, enum side side);
/* Fails the transaction, saying that the credential which the side names does not exist. */
bool config_lacks_credential(struct transaction *transaction, const json_t *document,
                             enum side side);
/* A copy of a pipeline's document with its credentials filled in. NULL on failure. */
json_t *config_fill(struct transaction *transaction, const json_t *document);
/* The same for one of many. `known`, an object, keeps the credentials that were read, by id. */
json_t *config_fill_from(struct transaction *transaction, const json_t *document, json_t *known);
/* The same for a stored pipeline. */
json_t *pipeline_filled(struct transaction *transaction, const struct pipeline *pipeline);

/*
 * Stores the keys in which `config`, from a `control` message, differs from the config in `sent`.
 * Does nothing if that side has been edited since. The generation stays. The caller saves the
 * state.
 */
void pipeline_pin_config(struct transaction *transaction, struct pipeline *pipeline, enum side side,
                         const json_t *sent, json_t *config);
/*
 * Gives the document `edited` the pinned keys of `stored` that it leaves out. Returns what the
 * pipeline's `pinned` must be if the edit is stored.
 */
const json_t *config_keep_pins(struct transaction *transaction, const struct pipeline *pipeline,
                               const json_t *stored, json_t *edited);

/* Stores the account of the pipeline's source where lists can filter by it. */
void config_index_account(struct transaction *transaction, const struct pipeline *pipeline);
