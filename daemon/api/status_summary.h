/* What /status, /metrics and a pipeline's status share. The JSON is the caller's. */
#pragma once

#include "api/call.h"

/* {"pipelines", "jobs", "problems"}, given the rows of pipelines_troubled. */
json_t *survey_counts(struct transaction *transaction, const json_t *troubled);
/* {"id", "synced_through", "reason", "hint"} of a stale pipeline's row, given its current job. */
json_t *survey_stale(struct transaction *transaction, const json_t *pipeline, const json_t *job);
/* The warning of a row if it is active, or NULL. */
json_t *survey_warning(const json_t *pipeline, int64_t now);
/* {"busy", "idle", "limit"} */
json_t *survey_workers(const struct api *api);
/* What holds up a pipeline's running or next job, or NULL. Any argument but `now` may be NULL. */
const char *survey_waiting_on(const json_t *job, const json_t *progress, int64_t now);
