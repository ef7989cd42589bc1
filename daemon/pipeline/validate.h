/*
 * Whether a pipeline's document is valid, and whether its caller may give it. A refusal fails the
 * transaction, which owns the JSON returned.
 */
#pragma once

#include "engine/pipeline.h"
#include "pipeline/caller.h"

/* Fails for a pipeline that is being deleted. */
bool validate_not_deleted(struct transaction *transaction, const struct pipeline *pipeline)
    MUST_CHECK;
/*
 * Completes `edited` with the id, the secrets and the pinned keys of the `stored` document, and
 * checks it against the caller's scope. Returns what the pipeline's `pinned` must be if the edit is
 * stored, or NULL on failure.
 */
const json_t *validate_complete_edit(struct transaction *transaction,
                                     const struct pipeline *pipeline, const json_t *stored,
                                     json_t *edited) MUST_CHECK;

/*
 * Returns the document with its credentials filled in, or NULL. `before` is the filled-in pipeline
 * that it replaces, or NULL.
 */
json_t *validate_document(struct transaction *transaction, const struct caller *caller,
                          const json_t *before, json_t *document);
/* Checks only the servers and files that the document names. */
bool validate_addresses(struct transaction *transaction, const struct caller *caller,
                        const json_t *before, const json_t *document, const json_t *filled)
    MUST_CHECK;
/*
 * The same, where all mistakes are told at once. Call it first, since validation may read a file
 * that the document names: a side that it refuses loses all of its addresses in `filled`.
 */
void validate_find_refused_addresses(struct transaction *transaction, const struct caller *caller,
                                     const json_t *document, json_t *filled,
                                     struct pipeline_basis *basis, struct mistakes *mistakes);
/*
 * For a stored pipeline that one side's credential has changed. `valid_streams` is a set, at first
 * empty, by which the credential's pipelines share the slowest part of the work.
 */
bool validate_refilled(struct transaction *transaction, json_t *filled, enum side side,
                       json_t *valid_streams) MUST_CHECK;
