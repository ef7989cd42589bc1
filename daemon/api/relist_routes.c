/* Asking for a verify or a resync, and following it. A client that hangs up does not stop it. */
#include "api/routes.h"

#include "api/ndjson.h"
#include "api/view.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "engine/resolve.h"
#include "pipeline/validate.h"
#include "scheduler/relist.h"
#include "store/jobs.h"
#include "store/pipelines.h"

#include <string.h>

static const double LOOK_INTERVAL = 0.2;

struct follower {
    struct ndjson answer;
    struct event *timer;
    json_t *shown; /* the job, as it was last sent */
};

static bool refuse_stream(const struct catalog *catalog, const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};

    for (size_t i = 0; i < catalog->count; i++)
        nearest_offer(&nearest, catalog->streams[i].name);
    error_invalid(error, "streams", "the pipeline has no stream \"%.80s\"", name);
    return nearest.best ? error_hint(error, "did you mean \"%s\"?", nearest.best) : false;
}

/* In the catalog's order, so that the same streams make the same request. */
static bool add_streams(json_t *request, const struct catalog *catalog, const char *list,
                        struct error *error)
{
    AUTO_FREE char *copy = xstrdup(list);
    AUTO_JSON json_t *named = json_array();
    AUTO_JSON json_t *streams = json_array();

    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        name = text_trim(name);
        if (!catalog_find(catalog, name))
            return refuse_stream(catalog, name, error);
        json_array_append_new(named, json_string(name));
    }
    for (size_t i = 0; i < catalog->count; i++)
        if (json_contains_text(named, catalog->streams[i].name))
            json_array_append_new(streams, json_string(catalog->streams[i].name));
    if (list)
        json_object_set(request, "streams", streams);
    return true;
}

/* Consumes `request`. */
static json_t *ask(struct transaction *transaction, json_t *arguments, const char *kind,
                   json_t *request)
{
    struct error *error = &transaction->error;
    const json_t *pipeline = pipelines_require(transaction, json_text(arguments, "id"));
    const json_t *filled = vet_runnable(transaction, pipeline);
    struct catalog *catalog =
        transaction_failed(transaction) ? NULL : resolve_catalog(filled, error);
    bool valid = catalog && add_streams(request, catalog, json_text(arguments, "streams"), error);
    const struct destination *destination = valid ? resolve_destination(filled, error) : NULL;

    transaction_own(transaction, request);
    catalog_free(catalog);
    if (!destination)
        return NULL;
    if (json_object_get(request, "compare") && !destination->read_rows) {
        error_invalid(error, "destination", "%s cannot be read back, and so cannot be verified",
                      destination->connector.type);
        return NULL;
    }
    return view_job(transaction, relist_request(transaction, pipeline, kind, request,
                                                json_text(arguments, "actor")));
}

static json_t *pipeline_verify(struct transaction *transaction, json_t *arguments)
{
    return ask(
        transaction, arguments, "verify",
        json_pack("{sb sb}", "compare", true, "repair", json_flag_or(arguments, "repair", false)));
}

static json_t *pipeline_resync(struct transaction *transaction, json_t *arguments)
{
    AUTO_JSON json_t *range =
        json_pack("{sO* sO*}", "gte", json_object_get(arguments, "created_after"), "lt",
                  json_object_get(arguments, "created_before"));

    if (json_int_or(range, "gte", 0) >= json_int_or(range, "lt", INT64_MAX)) {
        error_invalid(&transaction->error, "created_before", "must be later than created_after");
        return NULL;
    }
    return ask(transaction, arguments, "resync",
               json_pack("{sO*}", "time_range", json_object_size(range) ? range : NULL));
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

static void on_looked(void *context, json_t *job, const struct error *error)
{
    struct follower *follower = context;

    if (error || json_text(job, "finished_at") || !follower->answer.connection ||
        follower->answer.call->api->draining) {
        follower_end(follower, job, error);
        return;
    }
    if (!json_equal(job, follower->shown)) {
        AUTO_JSON json_t *progress = json_pack("{sO}", "job", job);

        ndjson_send(&follower->answer, "progress", progress);
        json_decref(follower->shown);
        follower->shown = json_incref(job);
    }
    timer_start(follower->timer, LOOK_INTERVAL);
}

static json_t *look_work(struct transaction *transaction, json_t *id)
{
    AUTO_FREE char *name = json_compact(id);

    return view_job(transaction,
                    transaction_require(transaction, jobs_find(transaction, json_integer_value(id)),
                                        "job", name));
}

EVENT_CALLBACK(look)
{
    struct follower *follower = context;

    store_submit(follower->answer.call->api->store, look_work,
                 json_incref(json_object_get(follower->shown, "id")), on_looked, follower);
}

static void on_asked(void *context, json_t *job, const struct error *error)
{
    struct call *call = context;

    scheduler_wake(call->api->scheduler);
    if (error) {
        call_fail(call, error);
    } else if (!json_flag_or(call->arguments, "wait", true) ||
               !evhttp_request_get_connection(call->request)) {
        call_answer(call, 202, job);
    } else {
        struct follower *follower = xcalloc(1, sizeof *follower);

        follower->timer = must_allocate(evtimer_new(call->api->loop, look, follower));
        ndjson_begin(&follower->answer, call);
        on_looked(follower, job, NULL);
    }
}

static void handle_relist(struct call *call)
{
    call_submit(call, call->route->work, on_asked);
}

/* clang-format off */
#define STREAMS {"streams", PARAMETER_TEXT, .summary = "Only these, separated by commas"}
#define WAIT {"wait", PARAMETER_FLAG, "If false, answer with the job at once", .otherwise = "true"}
/* clang-format on */

static const struct parameter verification[] = {
    STREAMS,
    WAIT,
    {"repair", PARAMETER_FLAG, .summary = "Also write what differs"},
    {0},
};

static const struct parameter resync_range[] = {
    STREAMS,
    WAIT,
    {"created_after", PARAMETER_TIME, .summary = "Only objects created at or after this time"},
    {"created_before", PARAMETER_TIME, .summary = "Only objects created before this time"},
    {0},
};

const struct route relist_routes[] = {
    {"POST", "/pipelines/{id}/verify", "Compare its tables with the source", handle_relist,
     pipeline_verify, verification, ROLE_ADMIN, STREAM_OF_MESSAGES, .may_defer = true},
    {"POST", "/pipelines/{id}/resync", "Load its streams again, in place", handle_relist,
     pipeline_resync, resync_range, ROLE_ADMIN, STREAM_OF_MESSAGES, .may_defer = true},
    {0},
};
