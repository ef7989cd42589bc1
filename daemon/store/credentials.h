/* Stored credentials. All that these functions return belongs to the transaction. */
#pragma once

#include "store/lookup.h"

struct credential {
    const char *id;
    const char *document; /* sealed */
    int64_t created_at, updated_at;
    int64_t used_by; /* how many pipelines in scope name it; not set by credentials_find */
};

struct credentials {
    struct credential *items;
    size_t count;
};

/* Call it before reading a credential that is to be written, so that daemons take turns. */
void credentials_lock(struct transaction *transaction);
/* NULL if there is none. */
const struct credential *credentials_find(struct transaction *transaction, const char *id);
/* The same with `used_by`, whose count takes as long as there are users. */
const struct credential *credentials_find_counted(struct transaction *transaction, const char *id);
/* By id. With a scope, only those that have labels, and match it. */
struct credentials credentials_list(struct transaction *transaction, struct page page);
/* With its secrets. NULL on failure. */
json_t *credentials_document(struct transaction *transaction, const struct credential *credential);
/* Adds or replaces the credential that has the document's id. */
void credentials_save(struct transaction *transaction, const json_t *document);
void credentials_remove(struct transaction *transaction, const char *id);

/* Once preloaded, it spares credentials_find its statements. */
extern const struct lookup pipeline_credentials;
