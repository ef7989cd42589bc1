/* Routes whose caller brings the pipeline and keeps the state. The store only lends credentials. */
#include "api/routes.h"

#include "api/openapi.h"
#include "api/run_stream.h"
#include "common/clock.h"
#include "common/json.h"
#include "engine/resolve.h"
#include "engine/saved_pipeline.h"
#include "engine/schema.h"
#include "pipeline/runnable.h"

#include <sys/param.h>

enum { LONGEST_RUN = HOUR };

/* All that a body may say of its run. */
static const struct mapping body_keys[] = {
    MAP_ENUM(run_request, only, run_side_names),
    MAP(run_request, state),
    MAP(run_request, time_limit),
    MAP(run_request, soft_time_limit),
    MAP(run_request, state_limit),
    MAP(run_request, run_id),
    MAP(run_request, child_sets),
    {0},
};

static json_t *pipeline_as_written(const json_t *body)
{
    if (json_object_get(body, "pipeline"))
        return pipeline_without_status(json_object_get(body, "pipeline"));
    return json_pack("{so}", "source", json_deep_copy(json_object_get(body, "source")));
}

static json_t *fill_pipeline(struct transaction *transaction, const struct call *call)
{
    json_t *written = transaction_own(transaction, pipeline_as_written(call->body));
    struct caller caller = caller_of(call);

    return json_incref(
        runnable_stateless(transaction, &caller, written, call->route->action->operation));
}

/* A source takes the bare event of a `source_input` message. */
static json_t *inputs_of(const struct call *call)
{
    json_t *texts = call->texts, *text;
    size_t i;

    if (!texts || call->route->action->operation == OPERATION_WRITE)
        return json_incref(texts);

    json_t *events = json_array();

    json_array_foreach (texts, i, text) {
        struct slice whole = {json_string_value(text), json_string_length(text)};
        struct slice inner = slice_get(whole, "source_input");

        json_array_append_new(events, inner.size ? json_stringn(inner.data, inner.size)
                                                 : json_incref(text));
    }
    return events;
}

static struct run_request request_of(struct call *call, json_t *filled)
{
    enum operation operation = call->route->action->operation;
    struct run_request request = {
        .operation = operation,
        .pipeline = arena_own(&call->arena, json_incref(filled)),
        .inputs = arena_own(&call->arena, inputs_of(call)),
        .epoch = 1, /* calls share it, so that pushed events and a load can run side by side */
        .no_state = true,
        .alter_tables = operation == OPERATION_SETUP,
    };

    mapping_parse(body_keys, call->body, &request, NULL);
    return request;
}

static void on_filled(void *context, json_t *filled, const struct error *error)
{
    struct call *call = context;
    struct api *api = api_of(call);
    struct pool *pool = pool_of(call);
    size_t limit = MAX(pool_figures(pool).limit / 2, 1);
    struct error busy;

    /* Stateless runs are never preempted, so the other half of the workers is kept for stored
     * pipelines. */
    if (!error && api->stateless_runs >= limit) {
        error_set(&busy, ERROR_TRANSIENT, "too_many_runs",
                  "%zu stateless runs are under way, which is half of --workers", limit);
        error_hint(&busy, "try again when one has ended");
        call_add_header(call, "Retry-After", "1");
        error = &busy;
    }
    struct run_stream *stream = run_stream_begin(call, error);

    if (!stream)
        return;
    stream->written = arena_own(&call->arena, pipeline_as_written(call->body));
    stream->request = request_of(call, filled);
    stream->task = task_start(pool, &stream->request, LONGEST_RUN, &stream->observer);
    api->stateless_runs++;
}

static void handle_stateless(struct call *call)
{
    struct api *api = api_of(call);
    json_t *body = call->body;
    const json_t *state = json_object_get(body, "state");
    struct error error;

    if (!api->schemas)
        api->schemas = openapi_schemas();
    if (!schema_check(json_object_get(api->schemas, call->route->body), body, "", &error) ||
        (json_object_size(state) && !sync_state_validate(state, "state", &error))) {
        call_fail(call, &error);
        return;
    }
    handler_submit(call, fill_pipeline, on_filled, call);
}

#define STATELESS(name)                                                                            \
    handle_stateless, ACTION(.operation = OPERATION_##name), .role = ROLE_ADMIN,                   \
                                                             .scoping = SCOPING_BODY

const struct route stateless_routes[] = {
    {"POST", "/pipeline_check", "Test a pipeline's connections", STATELESS(CHECK),
     .body = "StepRequest", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_setup", "Make a pipeline's tables and webhook endpoint", STATELESS(SETUP),
     .body = "StepRequest", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_teardown", "Release a pipeline's streams and endpoint", STATELESS(TEARDOWN),
     .body = "StepRequest", STREAM_OF_MESSAGES},
    {"POST", "/source_discover", "List a source's streams", STATELESS(DISCOVER),
     .body = "DiscoverRequest", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_read", "Read records from a pipeline's source", STATELESS(READ),
     .body = "RunRequest", .verbatim = "stdin", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_write", "Write records to a pipeline's destination", STATELESS(WRITE),
     .body = "WriteRequest", .verbatim = "stdin", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_sync", "Sync a pipeline from the caller's state", STATELESS(SYNC),
     .body = "RunRequest", .verbatim = "stdin", STREAM_OF_MESSAGES},
    {"POST", "/pipeline_sync_batch", "Sync from the caller's state, returning only the eof",
     STATELESS(SYNC), .body = "RunRequest", .verbatim = "stdin", .answer = "Eof"},
    {"POST", "/pipeline_handle_events", "Apply events to a pipeline's destination", STATELESS(SYNC),
     .body = "EventsRequest", .verbatim = "events", STREAM_OF_MESSAGES},
    {0},
};
