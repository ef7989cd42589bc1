/*
 * The filled-in pipeline for a run that a client asks for. Each function returns NULL after a
 * refusal, which fails the transaction. The transaction owns the JSON.
 */
#pragma once

#include "engine/run_request.h"
#include "pipeline/caller.h"

/* A stored pipeline, unless it is being deleted. */
json_t *runnable_stored(struct transaction *transaction, const struct pipeline *pipeline);
/* The body as a PUT would store it, under the same checks. Nothing is stored. */
json_t *runnable_draft(struct transaction *transaction, const struct caller *caller,
                       const struct pipeline *pipeline, const json_t *body);
/* A pipeline that the caller brings, and the store only lends credentials to. */
json_t *runnable_stateless(struct transaction *transaction, const struct caller *caller,
                           json_t *document, enum operation operation);
