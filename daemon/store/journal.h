/* What has happened to each pipeline: its history of transitions, and its log. Both are bounded. */
#pragma once

#include "store/transaction.h"

enum { JOURNAL_ROWS_KEPT = 1000 }; /* for each pipeline */

/* The pipeline's row has the status that it went to. `actor` is NULL for the daemon itself. */
void journal_add_history(struct transaction *transaction, const json_t *pipeline, const char *from,
                         const char *event, const char *actor, const char *detail);
/* The line also goes to the process's log. A debug line goes only there. */
void journal_add_log(struct transaction *transaction, const char *pipeline_id, enum log_level level,
                     const char *message);

/* Up to `limit` + 1 rows of pipeline `id`, newest first, below the optional `starting_after`. */
json_t *journal_history(struct transaction *transaction, json_t *filter);
/* The same, of at least the filter's `level`; with `after`, oldest first from there. */
json_t *journal_logs(struct transaction *transaction, json_t *filter);

/* Deletes history, logs, leftovers and finished jobs that are past their age. */
void journal_prune(struct transaction *transaction);
