/* Stored credentials. A row is {id, document, created_at, updated_at}. */
#pragma once

#include "store/transaction.h"

/* Call it before reading one that is to be written, so that daemons take turns. */
void credentials_lock(struct transaction *transaction);
/* NULL if there is none. */
json_t *credentials_find(struct transaction *transaction, const char *id);
/* The same with `used_by`, whose count takes as long as there are users. */
json_t *credentials_find_counted(struct transaction *transaction, const char *id);
/* Such rows, by id. */
json_t *credentials_list(struct transaction *transaction, struct page page);
/* The row's credential, with its secrets. NULL on failure. */
json_t *credentials_document(struct transaction *transaction, const json_t *credential);
/* Adds or replaces the credential that has the document's id. */
void credentials_save(struct transaction *transaction, const json_t *document);
void credentials_remove(struct transaction *transaction, const char *id);
