/* Why pipelines and jobs are behind, in words. The transaction owns all that is returned. */
#pragma once

#include "store/jobs.h"
#include "store/pipelines.h"

struct stale_cause {
    const char *code; /* that of the error or warning that holds it up, or one of its own */
    const char *reason, *hint;
};

/* `job` is the stale pipeline's current job, or NULL. */
struct stale_cause status_explain_stale(struct transaction *transaction,
                                        const struct pipeline *pipeline, const struct job *job);
/* What holds up a pipeline's current job, or NULL. `job` and `progress` may be NULL. */
const char *status_waiting_on(const struct job *job, const json_t *progress, int64_t now);
/* What holds up a verify or a resync, or NULL. */
const char *status_relist_waiting_on(struct transaction *transaction, const struct job *job);

/* Gives the warning of a pipeline that is active, and says whether there is one. */
bool status_active_warning(const struct pipeline *pipeline, int64_t now, struct error *warning);

/* The pipelines that need attention, for /status and /metrics. */
struct status_summary {
    struct pipelines unhealthy; /* see pipelines_unhealthy */
    int64_t failing, stale, warned, drifted;
};

struct status_summary status_summarize(struct transaction *transaction);
/* The stale causes of a summary's `unhealthy`, in the same order. The others' are zero. */
const struct stale_cause *status_explain_summary(struct transaction *transaction,
                                                 const struct status_summary *summary);
