/*
 * Pipelines, credentials, jobs and their status as the API shows them, with secrets redacted. Each
 * function returns a new reference. One that is given NULL for its subject returns NULL.
 */
#pragma once

#include "pipeline/deletion.h"
#include "pipeline/status.h"
#include "store/credentials.h"

/* Without the `sync_state`, for a list. */
json_t *render_pipeline_briefly(struct transaction *transaction, const struct pipeline *pipeline);
json_t *render_pipeline(struct transaction *transaction, const struct pipeline *pipeline);
json_t *render_credential(struct transaction *transaction, const struct credential *credential);
/* A verify or a resync also has its request, progress and result. */
json_t *render_job(struct transaction *transaction, const struct job *job);
json_t *render_deletion(const char *id, const struct deletion_progress *progress);

/* For /pipelines/{id}/status. */
json_t *render_status(struct transaction *transaction, const struct pipeline *pipeline);
/* {"pipelines", "jobs", "problems"}: the counts that /status and /metrics share. */
json_t *render_counts(struct transaction *transaction, const struct status_summary *summary);
/* {"failing", "stale", "warned", "drifted", "owing"}: the lists in /status. */
json_t *render_problems(struct transaction *transaction, const struct status_summary *summary);

/* What render_pipeline and render_status need of the store, with the pipeline itself. */
extern const struct lookup *const render_pipeline_lookups[], *const render_status_lookups[];
