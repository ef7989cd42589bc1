/* Who asks for a change or a run, and on what conditions. The struct owns nothing. */
#pragma once

#include "common/mistakes.h"
#include "store/transaction.h"
#include "workflows/pipeline.h"

struct caller {
    const char *actor;        /* for the history and the log */
    const json_t *allow_list; /* NULL for a local caller, who may name any address */
    const char *if_match;     /* the If-Match header, or NULL */
    /* In a dry run: credentials that are about to exist, separated by commas. Or NULL. */
    const char *assumed_credentials;
    json_t *mistakes; /* an array that gets all of a refused document's, as shown; or NULL */
};

/* Fails the transaction unless `version` is the one that the caller expects, if it expects any. */
bool caller_check_version(struct transaction *transaction, const struct caller *caller,
                          const char *kind, const char *id, const char *version) MUST_CHECK;
/* The same for a pipeline, whose version is its generation. */
bool caller_check_generation(struct transaction *transaction, const struct caller *caller,
                             const struct pipeline *pipeline) MUST_CHECK;
/* False for NULL. */
bool caller_assumes_credential(const struct caller *caller, const char *id);
/* True if there are no mistakes. Else fails the transaction with the first, and tells of all. */
bool caller_accept(struct transaction *transaction, const struct caller *caller,
                   const struct mistakes *mistakes) MUST_CHECK;
