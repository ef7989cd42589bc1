/* What has happened to each pipeline: its history of transitions, and its log. Both are bounded. */
#pragma once

#include "store/transaction.h"
#include "workflows/state.h"

/* For each pipeline. A few more may be there between two trims. */
enum { JOURNAL_ROWS_KEPT = 1000, JOURNAL_WRITES_FOR_EACH_TRIM = 32 };

/* Also logs it. */
void journal_add_history(struct transaction *transaction, const char *pipeline_id,
                         const struct journal_entry *entry);
/* The line also goes to the process's log. A debug line goes only there. */
void journal_add_log(struct transaction *transaction, const char *pipeline_id, enum log_level level,
                     const char *message);

/* For a deletion: adds the pipeline's history to that of the deleted ones with its id. */
void journal_keep_history(struct transaction *transaction, const char *pipeline_id);

/* These give rows that go straight into an answer, newest first. */
json_t *journal_history(struct transaction *transaction, const char *pipeline_id, struct page page);
/* That of the deleted pipelines with this id, from the time `since` on. */
json_t *journal_deleted_history(struct transaction *transaction, const char *pipeline_id,
                                int64_t since, struct page page);
/* If `after` is not negative, oldest first from after that id. */
json_t *journal_logs(struct transaction *transaction, const char *pipeline_id,
                     enum log_level lowest, int64_t after, struct page page);

/* Deletes history, logs, leftovers and finished jobs that are past their age. */
void journal_prune(struct transaction *transaction);
