/*
 * Whether a call may change or run a pipeline, and whether the one that it gives is valid. A
 * refusal fails the transaction, which owns the JSON returned.
 */
#pragma once

#include "store/transaction.h"

/* The row that the path names, if it is at the generation that If-Match asks for. */
json_t *vet_target(struct transaction *transaction, const json_t *arguments);
/* The filled-in form of a row, which may be NULL, unless it is being deleted. */
json_t *vet_runnable(struct transaction *transaction, const json_t *pipeline);
/* Makes `edited` whole, with the id, the secrets and the pinned keys of the row's `stored` one. */
bool vet_edit(struct transaction *transaction, json_t *pipeline, const json_t *stored,
              json_t *edited) MUST_CHECK;

/*
 * Returns the document with its credentials filled in, or NULL if it is not valid or not for this
 * caller to give. `before` is the filled-in pipeline that it replaces, or NULL.
 */
json_t *vet_document(struct transaction *transaction, const json_t *before, json_t *document,
                     const json_t *arguments);
/* Only whether the servers and files that it names are for this caller to name. */
bool vet_places(struct transaction *transaction, const json_t *before, const json_t *document,
                const json_t *filled, const json_t *arguments) MUST_CHECK;
