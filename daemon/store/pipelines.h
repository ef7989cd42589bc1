/* Reading stored pipelines, and their documents. To change one, see states.h. */
#pragma once

#include "store/lookup.h"
#include "workflows/pipeline.h"

/* All that these functions return belongs to the transaction. */
struct pipelines {
    struct pipeline *items;
    size_t count;
};

/* NULL if there is none. It takes no lock. */
const struct pipeline *pipelines_find(struct transaction *transaction, const char *id);
/* The same, but a missing pipeline fails the transaction. */
const struct pipeline *pipelines_require(struct transaction *transaction, const char *id);

/* The pipeline that has an id, or else the last one that had it. */
struct id_holder {
    const json_t *labels;
    int64_t created_at;
    bool is_deleted;
};

/* False if there is neither. `locks` keeps others from changing a live one's labels. */
bool pipelines_find_holder(struct transaction *transaction, const char *id, bool locks,
                           struct id_holder *holder);

/* For states_remove: deletes it with its checkpoint, jobs, inbox, history and logs. */
void pipelines_remove(struct transaction *transaction, const char *id);

/* What its user wrote, but for `desired_status`, and with its secrets. NULL on failure. */
json_t *pipelines_document(struct transaction *transaction, const struct pipeline *pipeline);
/* Seals the document into the struct, and stores its labels. The caller saves the state. */
void pipelines_set_document(struct transaction *transaction, struct pipeline *pipeline,
                            const json_t *document);
/* For `pipeline_filter`. `account_id` is NULL if the pipeline's source names none. */
void pipelines_set_account(struct transaction *transaction, const char *id, const char *account_id);
/* Those for which that was never called, since an earlier release stored them. Of any scope. */
struct pipelines pipelines_lacking_account(struct transaction *transaction, int limit, bool locks);
/* Seal and open the `document` of one of the pipeline's jobs. */
const char *pipelines_seal_for_job(struct transaction *transaction, const char *id,
                                   const json_t *document);
json_t *pipelines_open_for_job(struct transaction *transaction, const char *id, const char *sealed);

enum pipeline_problem {
    PROBLEM_ANY,
    PROBLEM_FAILING,
    PROBLEM_STALE,
    PROBLEM_WARNED,
    PROBLEM_DRIFTED,
    PROBLEM_OWING
};

/* Zero and NULL match everything. */
struct pipeline_filter {
    const char *status, *credential_id, *account_id;
    const char *search;   /* see search.h */
    const json_t *labels; /* an array of "name=value", "name!=value" or "name" */
    bool has_lag;         /* only those that are further behind than `lag` seconds */
    double lag;
    enum pipeline_problem problem;
};

/* By id. Lists and counts have only what is in the transaction's scope, unless they say so. */
struct pipelines pipelines_list(struct transaction *transaction,
                                const struct pipeline_filter *filter, struct page page);
int64_t pipelines_count(struct transaction *transaction, const struct pipeline_filter *filter);
/* All that name the credential, of any scope, locked. Only their ids are set. */
struct pipelines pipelines_using(struct transaction *transaction, const char *credential_id);
/* All that are meant to run, of any scope. Only their ids are set. */
struct pipelines pipelines_active(struct transaction *transaction);
/*
 * Pipelines that are failing or stale, have drift or owed work, or may have a warning. The longest
 * failing or stale come first. Only the members that tell of these things are set.
 */
struct pipelines pipelines_unhealthy(struct transaction *transaction);
bool pipelines_is_stale(struct transaction *transaction, const char *id);

/* These give rows that go straight into an answer. */

/* {"status", "count"} for each status that any has. */
json_t *pipelines_counts(struct transaction *transaction);
/* {"id", "through", "reads_used", "reads_projected"} of all that are active. */
json_t *pipelines_gauges(struct transaction *transaction);
/* {"id", "label"} for each label of each pipeline, in order. With none, "label" is null. */
json_t *pipelines_with_labels(struct transaction *transaction);
/* {"id", "inbox_depth"} of those whose inbox is not empty. */
json_t *pipelines_with_events(struct transaction *transaction);

extern const struct lookup pipeline_by_id, pipeline_to_change, pipeline_if_stale;
