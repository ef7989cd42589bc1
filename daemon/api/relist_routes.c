/* Asking for a verify or a resync, and following it. A client that hangs up does not stop it. */
#include "api/routes.h"

#include "common/json.h"
#include "common/timer.h"
#include "http/ndjson.h"
#include "pipeline/job_control.h"
#include "pipeline/render.h"

static const double POLL_INTERVAL = 0.2;

struct follower {
    struct ndjson answer;
    struct event *timer;
    const char *job_id;
    json_t *polled; /* the job, from the last transaction, which owns it */
    json_t *shown;  /* the job, as it was last sent */
};

static json_t *request_relist(struct transaction *transaction, const struct call *call,
                              struct relist_request request)
{
    const json_t *after = json_object_get(call->query, "created_after");
    const json_t *before = json_object_get(call->query, "created_before");
    struct caller caller = caller_of(call);

    request.gte = json_integer_value(after);
    request.lt = json_integer_value(before);
    request.has_range = after || before;
    if (before && request.gte >= request.lt) {
        error_invalid(&transaction->error, "created_before", "must be later than created_after");
        return NULL;
    }
    return render_job(transaction, job_request_relist(transaction, &caller, call->id,
                                                      json_text(call->query, "streams"), request));
}

static json_t *request_verify(struct transaction *transaction, const struct call *call)
{
    bool repairs = json_flag_or(call->query, "repair", false);

    return request_relist(transaction, call,
                          (struct relist_request){.compares = true, .repairs = repairs});
}

static json_t *request_resync(struct transaction *transaction, const struct call *call)
{
    return request_relist(transaction, call, (struct relist_request){0});
}

/* A job that is not over has more to do, which goes on without this client. */
static void follower_end(struct follower *follower, json_t *job, const struct error *error)
{
    AUTO_JSON json_t *problem =
        error ? error_to_json(error) : json_incref(json_object_get(job, "last_error"));
    bool failed = json_is_object(problem), over = json_text(job, "finished_at");
    const char *status = over ? "succeeded" : "started";
    AUTO_JSON json_t *eof = json_pack(
        "{ss sb sO* sO* sO*}", "status", failed ? "failed" : status, "has_more", !over && !failed,
        "error", failed ? problem : NULL, "streams", json_object_get(job, "streams"), "job", job);

    ndjson_end(&follower->answer, eof);
    event_free(follower->timer);
    json_decref(follower->shown);
    free(follower);
}

static void on_polled(void *context, const struct error *error)
{
    struct follower *follower = context;
    json_t *job = error ? NULL : follower->polled;

    if (error || json_text(job, "finished_at") || !follower->answer.connection ||
        follower->answer.call->server->is_draining) {
        follower_end(follower, job, error);
        return;
    }
    if (!json_equal(job, follower->shown)) {
        AUTO_JSON json_t *progress = json_pack("{sO}", "job", job);

        ndjson_send(&follower->answer, "progress", progress);
        json_decref(follower->shown);
        follower->shown = json_incref(job);
    }
    timer_start(follower->timer, POLL_INTERVAL);
}

static void poll_work(struct transaction *transaction, void *context)
{
    struct follower *follower = context;

    follower->polled = transaction_own(
        transaction, render_job(transaction, job_require(transaction, follower->job_id)));
}

EVENT_CALLBACK(on_poll_due)
{
    struct follower *follower = context;

    handler_read(follower->answer.call, poll_work, on_polled, follower);
}

static void on_requested(void *context, json_t *job, const struct error *error)
{
    struct call *call = context;

    scheduler_wake(api_of(call)->scheduler);
    if (error) {
        call_fail(call, error);
    } else if (!json_flag_or(call->query, "wait", true) || !call_has_client(call)) {
        call_answer(call, 202, job);
    } else {
        struct follower *follower = xmalloc(sizeof *follower);

        *follower = (struct follower){
            .timer = must_allocate(evtimer_new(call->server->loop, on_poll_due, follower)),
            .job_id = arena_printf(&call->arena, "%lld", (long long)json_int_or(job, "id", 0)),
            .polled = job,
        };
        ndjson_begin(&follower->answer, call);
        on_polled(follower, NULL);
    }
}

static void handle_relist(struct call *call)
{
    handler_submit(call, call->route->action->work, on_requested, call);
}

/* clang-format off */
#define STREAMS {"streams", PARAMETER_TEXT, .summary = "Only these, separated by commas"}
#define WAIT {"wait", PARAMETER_FLAG, "If false, answer with the job at once", .otherwise = "true"}
#define RANGE \
    {"created_after", PARAMETER_TIME, .summary = "Only objects created at or after this time"}, \
    {"created_before", PARAMETER_TIME, .summary = "Only objects created before this time"}
/* clang-format on */

static const struct parameter verify_options[] = {
    STREAMS, WAIT, RANGE, {"repair", PARAMETER_FLAG, .summary = "Also write what differs"}, {0},
};

static const struct parameter resync_options[] = {
    STREAMS,
    WAIT,
    RANGE,
    {0},
};

const struct route relist_routes[] = {
    {"POST", "/pipelines/{id}/verify", "Compare its tables with the source", handle_relist,
     ACTION(.work = request_verify), verify_options, ROLE_ADMIN, STREAM_OF_MESSAGES,
     .may_defer = true, .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/resync", "Load its streams again, in place", handle_relist,
     ACTION(.work = request_resync), resync_options, ROLE_ADMIN, STREAM_OF_MESSAGES,
     .may_defer = true, .scoping = SCOPING_PIPELINE},
    {0},
};
