/*
 * Reading a pipeline's rows ahead of the work that needs them. On a store across a network, the
 * lookups for many pipelines then take one round trip. A write drops what it may have outdated.
 */
#pragma once

#include "store/transaction.h"

/* A SELECT about one pipeline, whose id is `$id`. */
struct lookup {
    const char *sql;
    /* The column that tells its rows apart, if it is also right for several pipelines at once. */
    const char *key;
    bool locks; /* the rows are about to change */
};

struct lookup_request {
    const char *pipeline_id;
    const struct lookup *const *lookups; /* ends with NULL; may be NULL */
};

/* Does nothing for a transaction that has no queue. A pipeline may be named only once. */
void lookup_preload(struct transaction *transaction, const struct lookup_request *requests,
                    size_t count);
/* The preloaded rows with this value of the lookup's key, or NULL. */
json_t *lookup_preloaded(const struct transaction *transaction, const struct lookup *lookup,
                         const char *key);
/* The preloaded rows, or else those that the lookup gives now. */
json_t *lookup_rows(struct transaction *transaction, const struct lookup *lookup,
                    const char *pipeline_id);
