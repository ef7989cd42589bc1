/* Stored pipelines, with their labels. A pipeline here is its row, as an object. */
#pragma once

#include "store/transaction.h"
#include "workflows/pipeline_workflow.h"

enum { MOST_LABEL_FILTERS = 8 };

/* The new row, or NULL if the id is taken. It has no document yet. */
json_t *pipelines_insert(struct transaction *transaction, const char *id);
/* NULL if there is none. The row is locked until the transaction ends. */
json_t *pipelines_find(struct transaction *transaction, const char *id);
/* The same, but an absence fails the transaction. */
json_t *pipelines_require(struct transaction *transaction, const char *id);
enum status pipelines_status(const json_t *pipeline);
/* Writes back the workflow's columns. */
void pipelines_save(struct transaction *transaction, json_t *pipeline);
/* Consumes `key`, which is equal for pipelines that share a database. Its open jobs follow. */
void pipelines_set_destination(struct transaction *transaction, json_t *pipeline, json_t *key);
/* Deletes it with its checkpoint, jobs, inbox, history and logs. */
void pipelines_remove(struct transaction *transaction, const char *id);

/* What its user wrote, but for `desired_status`, and with its secrets. NULL on failure. */
json_t *pipelines_document(struct transaction *transaction, const json_t *pipeline);
/* Also writes the row's `pinned`, `source_credential` and `destination_credential`. */
void pipelines_save_document(struct transaction *transaction, json_t *pipeline,
                             const json_t *document);

/*
 * Up to `limit` + 1 rows, by id. The other keys of `filter` are optional: starting_after, status,
 * credential, label (an array of "name=value", "name!=value" or "name"), stale (seconds), problem
 * ("failing" or "stale") and search (part of an id or a label).
 */
json_t *pipelines_list(struct transaction *transaction, json_t *filter);
/* All rows that name the credential. */
json_t *pipelines_using(struct transaction *transaction, const char *credential_id);
/* {"status", "count"} for each status that any has. */
json_t *pipelines_counts(struct transaction *transaction);
/* {"label", "count"} of the commonest, up to the filter's `limit` + 1. A label is "name=value". */
json_t *pipelines_labels(struct transaction *transaction, json_t *filter);
/* Seconds by which a row is behind. Until its first load ends, that is its age. */
int64_t pipelines_lag(const struct transaction *transaction, const json_t *pipeline);
bool pipelines_is_stale(struct transaction *transaction, const char *id);
/*
 * Those that are `failing` or `stale`, have drift or owed work, or may have a warning. The longest
 * failing or stale come first.
 */
json_t *pipelines_troubled(struct transaction *transaction);
/* All rows that are meant to run, unlocked. */
json_t *pipelines_active(struct transaction *transaction);
/* {"id", "through", "reads_used", "reads_projected"} of all that are active. */
json_t *pipelines_gauges(struct transaction *transaction);
/* {"id", "inbox_depth"} of those whose inbox is not empty. */
json_t *pipelines_with_events(struct transaction *transaction);
