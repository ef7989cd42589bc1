/*
 * From a stored pipeline to the one that the engine runs: credentials are filled in, and the keys
 * that setup has pinned outlive edits. The JSON returned belongs to the transaction.
 */
#pragma once

#include "engine/pipeline.h"
#include "store/transaction.h"
#include "workflows/pipeline.h"

/* The pipeline's document with its credentials filled in. NULL on failure. */
json_t *pipeline_filled(struct transaction *transaction, const struct pipeline *pipeline);

/*
 * Stores the keys in which `config`, from a `control` message, differs from the config in `sent`.
 * Does nothing if that side has been edited since. The generation stays. The caller saves the
 * state.
 */
void pipeline_pin_config(struct transaction *transaction, struct pipeline *pipeline, enum side side,
                         const json_t *sent, json_t *config);
