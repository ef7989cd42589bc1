/*
 * Creating, rotating and deleting credentials: secrets that pipelines share by name. A refusal
 * fails the transaction, which owns what is returned.
 */
#pragma once

#include "pipeline/caller.h"
#include "pipeline/proposal.h"
#include "store/credentials.h"

/* With its `used_by`. A missing credential fails the transaction. */
const struct credential *credential_require(struct transaction *transaction, const char *id);

/* These three take a request's body, and return the credential as it then is, or NULL. */

const struct credential *credential_create(struct transaction *transaction,
                                           const struct caller *caller, const json_t *body);
/* Creates or replaces the credential. Sending the document that it has changes nothing. */
const struct credential *credential_put(struct transaction *transaction,
                                        const struct caller *caller, const char *id,
                                        const json_t *body, struct proposal *proposal);
/* Replaces the config keys that the body has. Even if none differs, failing pipelines retry. */
const struct credential *credential_patch(struct transaction *transaction,
                                          const struct caller *caller, const char *id,
                                          const json_t *body, struct proposal *proposal);

/* Only for a dry run: stores the credential, and leaves the pipelines that use it alone. */
bool credential_assume(struct transaction *transaction, const struct caller *caller,
                       const json_t *body) MUST_CHECK;

/* Fails if a pipeline uses the credential. */
void credential_delete(struct transaction *transaction, const struct caller *caller,
                       const char *id);
