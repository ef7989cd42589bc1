/*
 * Encrypting a document so that it decrypts only in its own row. The transaction owns the results,
 * and records any failure. A new encrypted column must also be listed in reseal.c.
 */
#pragma once

#include "store/transaction.h"

/* A document as the text to store in that table's row, and back. Opening gives NULL on failure. */
json_t *seal_document(struct transaction *transaction, const char *table, const char *id,
                      const json_t *document);
json_t *seal_open_document(struct transaction *transaction, const char *table, const char *id,
                           const char *sealed);
/* The same for text, which needs no parsing. Opening gives a JSON string. */
json_t *seal_text(struct transaction *transaction, const char *table, const char *id,
                  const char *plain);
json_t *seal_open_text(struct transaction *transaction, const char *table, const char *id,
                       const char *sealed);

/* Fails unless the keyring opens this store. A new store gets a check row sealed with it. */
void seal_check_key(struct transaction *transaction);
