/* Erasing a customer. It is a job, so a client that hangs up or runs out of time does not stop it.
 */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/timer.h"
#include "pipeline/job_control.h"

#include <math.h>

static const double FIRST_LOOK = 0.02, LONGEST_LOOK = 0.25;

struct erasure {
    struct call *call;
    struct event *timer;
    double began; /* on the monotonic clock */
    int64_t job_id;
    int64_t earlier_failures; /* of a job that was there already */
    const struct job *job;    /* from the last transaction, which owns it; NULL if it is gone */
};

static const char *customer_of(const struct erasure *erasure)
{
    return json_text(erasure->call->body, "customer");
}

/* Fills `error` if the caller is to wait no longer for a job that has not succeeded. */
static bool is_worth_waiting(const struct erasure *erasure, struct error *error)
{
    const struct job *job = erasure->job;
    const struct call *call = erasure->call;
    double timeout = json_number_or(call->query, "timeout", 0);

    if (!job)
        return error_set(error, ERROR_CONFLICT, "being_deleted",
                         "the pipeline was deleted before the erasure was known to be complete");
    if (job->last_error && (job->finished_at || job->failures > erasure->earlier_failures)) {
        error_set(error, ERROR_BLOCKED, "erase_failed", "cannot erase %s%s: %s",
                  customer_of(erasure), job->finished_at ? "" : " yet", job->last_error->message);
        if (job->last_error->hint[0] || job->finished_at)
            return error_hint(error, "%s", job->last_error->hint);
    } else if (call->server->is_draining || !call_has_client(call)) {
        error_set(error, ERROR_TRANSIENT, "shutting_down", "the daemon is shutting down");
    } else if (clock_monotonic() >= erasure->began + timeout) {
        error_set(error, ERROR_TRANSIENT, "timed_out", "%s was not erased within %s",
                  customer_of(erasure), duration_format(timeout).text);
    } else {
        return true;
    }
    return error_hint(error, "the job %lld goes on; send the request again to wait for it",
                      (long long)job->id);
}

static void on_looked(void *context, const struct error *store_error)
{
    struct erasure *erasure = context;
    struct error error;

    if (!store_error && erasure->job && erasure->job->state == JOB_DONE) {
        AUTO_JSON json_t *answer = json_pack("{ss sb sI so}", "customer", customer_of(erasure),
                                             "erased", true, "job_id", (json_int_t)erasure->job_id,
                                             "warnings", json_deep_copy(erasure->job->progress));

        event_free(erasure->timer);
        call_answer(erasure->call, HTTP_OK, answer);
    } else if (store_error || !is_worth_waiting(erasure, &error)) {
        event_free(erasure->timer);
        call_fail(erasure->call, store_error ? store_error : &error);
    } else {
        timer_start(erasure->timer,
                    fmin(FIRST_LOOK + (clock_monotonic() - erasure->began) / 10, LONGEST_LOOK));
    }
}

static void look_work(struct transaction *transaction, void *context)
{
    struct erasure *erasure = context;

    erasure->job = jobs_find(transaction, erasure->job_id);
}

EVENT_CALLBACK(on_look_due)
{
    struct erasure *erasure = context;

    handler_read(erasure->call, look_work, on_looked, erasure);
}

static void request_work(struct transaction *transaction, void *context)
{
    struct erasure *erasure = context;
    const struct call *call = erasure->call;
    struct caller caller = caller_of(call);

    erasure->job = job_request_erase(transaction, &caller, call->id, call->body);
}

static void on_requested(void *context, const struct error *error)
{
    struct erasure *erasure = context;

    if (error) {
        call_fail(erasure->call, error);
        return;
    }
    erasure->job_id = erasure->job->id;
    erasure->earlier_failures = erasure->job->failures;
    erasure->timer = must_allocate(evtimer_new(erasure->call->server->loop, on_look_due, erasure));
    timer_start(erasure->timer, FIRST_LOOK);
    scheduler_wake(api_of(erasure->call)->scheduler);
}

static void handle_erase(struct call *call)
{
    struct erasure *erasure = arena_allocate(&call->arena, 1, sizeof *erasure);

    *erasure = (struct erasure){.call = call, .began = clock_monotonic()};
    handler_write(call, request_work, on_requested, erasure);
}

static const struct parameter erase_options[] = {
    {"timeout", PARAMETER_INTEGER, "Seconds after which to stop waiting", 1, DAY,
     .otherwise = "600"},
    {0},
};

const struct route erase_routes[] = {
    {"POST", "/pipelines/{id}/erase", "Permanently remove a customer's personal data", handle_erase,
     NULL, erase_options, ROLE_ADMIN, .body = "EraseRequest", .answer = "Erased",
     .scoping = SCOPING_PIPELINE},
    {0},
};
