/* Looking at the queue, cutting a job's wait short, and canceling a job. */
#include "api/routes.h"

#include "common/json.h"
#include "pipeline/job_control.h"
#include "pipeline/render.h"

static json_t *list_jobs(struct transaction *transaction, const struct call *call)
{
    struct jobs found = jobs_list(transaction, json_text(call->query, "pipeline"),
                                  json_text(call->query, "state"), page_of(call));
    json_t *data = json_array();

    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(data, render_job(transaction, &found.items[i]));
    return page_answer(call, data);
}

static json_t *get_job(struct transaction *transaction, const struct call *call)
{
    return render_job(transaction, job_require(transaction, call->id));
}

static json_t *cancel_job(struct transaction *transaction, const struct call *call)
{
    struct caller caller = caller_of(call);

    return render_job(transaction, job_cancel(transaction, &caller, call->id));
}

static json_t *retry_job(struct transaction *transaction, const struct call *call)
{
    return render_job(transaction, job_retry(transaction, call->id));
}

static const struct parameter job_filters[] = {
    LIMIT,
    AFTER_NUMBER,
    {"pipeline", PARAMETER_TEXT, .summary = "Only the jobs of this pipeline"},
    {"state", PARAMETER_TEXT, "Only those in this state",
     .choices = "queued, running, waiting, listing, scheduled, started, done, failed, canceled"},
    {0},
};

const struct route job_routes[] = {
    {"GET", "/jobs", "List jobs", TRANSACT(list_jobs), job_filters, ROLE_READ, .answer = "JobList",
     .scoping = SCOPING_FILTERED},
    {"GET", "/jobs/{id}", "Get a job", TRANSACT(get_job), .role = ROLE_READ, .answer = "Job",
     .scoping = SCOPING_JOB},
    {"POST", "/jobs/{id}/cancel", "Stop a verify or a resync", TRANSACT(cancel_job),
     .role = ROLE_ADMIN, .answer = "Job", .scoping = SCOPING_JOB},
    {"POST", "/jobs/{id}/retry", "Make a job due now", TRANSACT(retry_job), .role = ROLE_ADMIN,
     .answer = "Job", .scoping = SCOPING_JOB},
    {0},
};
