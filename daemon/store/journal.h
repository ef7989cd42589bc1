/* What has happened to each pipeline: its history of transitions, and its log. Both are bounded. */
#pragma once

#include "store/transaction.h"

enum { JOURNAL_ROWS_KEPT = 1000, JOURNAL_JOBS_KEPT = 100 }; /* for each pipeline */

/* Consumes `entry`: {"pipeline_id", "from", "to", "event", "detail", "actor", "generation"}. */
void journal_add_history(struct transaction *transaction, json_t *entry);
/* The line also goes to the process's log. A debug line goes only there. */
void journal_add_log(struct transaction *transaction, const char *pipeline_id, enum log_level level,
                     const char *message);

/* Up to `limit` + 1 rows of pipeline `id`, newest first, below the optional `starting_after`. */
json_t *journal_history(struct transaction *transaction, json_t *filter);
/* The same, of at least the filter's `level`; with `after`, oldest first from there. */
json_t *journal_logs(struct transaction *transaction, json_t *filter);

/* Makes room for one more job, by deleting the pipeline's oldest finished ones. */
void journal_trim_jobs(struct transaction *transaction, const char *pipeline_id);
/* Deletes history, logs and finished jobs that are past their age. */
void journal_prune(struct transaction *transaction);
