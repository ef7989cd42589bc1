/* Looking at the queue, cutting a job's wait short, and canceling one. */
#include "api/routes.h"

#include "api/view.h"
#include "common/json.h"
#include "scheduler/lifecycle.h"
#include "scheduler/relist.h"
#include "store/jobs.h"
#include "store/pipelines.h"

static json_t *job_of_path(struct transaction *transaction, const json_t *arguments)
{
    const char *text = json_text(arguments, "id");
    char *end;
    int64_t id = strtoll(text, &end, 10);

    return transaction_require(transaction, *end ? NULL : jobs_find(transaction, id), "job", text);
}

static json_t *job_get(struct transaction *transaction, json_t *arguments)
{
    return view_job(transaction, job_of_path(transaction, arguments));
}

static json_t *job_cancel(struct transaction *transaction, json_t *arguments)
{
    const json_t *job = job_of_path(transaction, arguments);
    const char *pipeline_id = json_text(job, "pipeline_id");

    if (!job)
        return NULL;

    const json_t *pipeline = pipelines_find(transaction, pipeline_id);

    if (json_differ_at(job, jobs_open_relist(transaction, pipeline_id), "id")) {
        error_set(&transaction->error, ERROR_CONFLICT, "not_cancelable",
                  "the job %s is no verify or resync that is under way",
                  json_text(arguments, "id"));
        error_hint(&transaction->error, "to stop its pipeline, run: syncctl pipeline pause %s",
                   pipeline_id);
        return NULL;
    }
    relist_cancel(transaction, pipeline, json_text(arguments, "actor"), "it was canceled");
    return job_get(transaction, arguments);
}

static json_t *job_list(struct transaction *transaction, json_t *arguments)
{
    return view_page(transaction, jobs_list(transaction, arguments), arguments, view_job);
}

static json_t *job_retry(struct transaction *transaction, json_t *arguments)
{
    const char *text = json_text(arguments, "id");
    const json_t *job = job_of_path(transaction, arguments);
    int64_t id = json_int_or(job, "id", 0);
    json_t *pipeline = job ? pipelines_find(transaction, json_text(job, "pipeline_id")) : NULL;

    if (!pipeline)
        return NULL;
    if (json_int_or(job, "finished_at", 0)) {
        error_set(&transaction->error, ERROR_CONFLICT, "job_finished", "the job %s is over", text);
        error_hint(&transaction->error, "to try its pipeline again, run: syncctl pipeline start %s",
                   json_text(pipeline, "id"));
        return NULL;
    }
    lifecycle_retry(transaction, pipeline);
    return view_job(transaction, jobs_find(transaction, id));
}

static const struct parameter job_filters[] = {
    LIMIT,
    AFTER_NUMBER,
    {"pipeline", PARAMETER_TEXT, .summary = "Only this pipeline's"},
    {"state", PARAMETER_TEXT, "Only those in this state",
     .choices = "queued, running, waiting, listing, done, failed, canceled"},
    {0},
};

const struct route job_routes[] = {
    {"GET", "/jobs", "List jobs", handle_plainly, job_list, job_filters, ROLE_READ,
     .answer = "JobList"},
    {"GET", "/jobs/{id}", "Get a job", handle_plainly, job_get, .role = ROLE_READ, .answer = "Job"},
    {"POST", "/jobs/{id}/cancel", "Stop a verify or a resync", handle_plainly, job_cancel,
     .role = ROLE_ADMIN, .answer = "Job"},
    {"POST", "/jobs/{id}/retry", "Make a job due now", handle_plainly, job_retry,
     .role = ROLE_ADMIN, .answer = "Job"},
    {0},
};
