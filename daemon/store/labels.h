/*
 * The labels of pipelines and credentials, and queries that a label selector limits. A query that a
 * route makes about more than one pipeline must have IN_SCOPE, and be run by labels_rows_in_scope.
 */
#pragma once

#include "common/buffer.h"
#include "store/transaction.h"

enum label_owner { LABELS_OF_PIPELINE, LABELS_OF_CREDENTIAL };

/* A condition in SQL: the pipeline whose id is in this qualified column is in the scope. */
#define IN_SCOPE(column) "/*in scope:" column "*/true"

/* Like transaction_rows, with each IN_SCOPE made to match the transaction's `scope`. */
json_t *labels_rows_in_scope(struct transaction *transaction, const char *sql, json_t *parameters);
/* Appends " AND ..." for each term of the selector, and adds to `parameters`. */
void labels_add_filter(struct buffer *sql, json_t *parameters, enum label_owner owner,
                       const char *column, const json_t *terms);

/* `labels` is an object, or NULL for none. */
void labels_store(struct transaction *transaction, enum label_owner owner, const char *id,
                  json_t *labels);
/* An object, which the transaction owns. */
json_t *labels_find(struct transaction *transaction, enum label_owner owner, const char *id);
/* {"label", "count"} of the pipelines' commonest. A label is "name=value". */
json_t *labels_commonest(struct transaction *transaction, struct page page);
