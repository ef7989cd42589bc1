/* Routes whose caller brings the pipeline and keeps the state. The store only lends credentials. */
#include "api/routes.h"

#include "api/openapi.h"
#include "api/run_stream.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/handover.h"
#include "engine/resolve.h"
#include "engine/schema.h"
#include "pipeline/validate.h"
#include "scheduler/configs.h"
#include "store/pipelines.h"

#include <sys/param.h>

enum { LONGEST_RUN = HOUR };

static bool writes(const char *operation)
{
    return !text_equal(operation, "check") && !text_equal(operation, "discover") &&
           !text_equal(operation, "read");
}

static json_t *pipeline_as_written(const json_t *body)
{
    if (json_object_get(body, "pipeline"))
        return pipeline_without_status(json_object_get(body, "pipeline"));
    return json_pack("{so}", "source", json_deep_copy(json_object_get(body, "source")));
}

static json_t *stateless_prepare(struct transaction *transaction, json_t *arguments)
{
    const json_t *body = json_object_get(arguments, "body");
    json_t *written = transaction_own(transaction, pipeline_as_written(body));
    struct error *error = &transaction->error;
    const char *id = json_text(written, "id");
    json_t *filled =
        secrets_restore(written, NULL, error) ? configs_fill(transaction, written) : NULL;

    if (!filled || !vet_places(transaction, NULL, written, filled, arguments))
        return NULL;
    if (!(json_object_get(body, "pipeline") ? pipeline_validate(filled, error)
                                            : pipeline_validate_side(filled, SIDE_SOURCE, error)))
        return NULL;
    if (id && json_flag_or(arguments, "writes", false) && pipelines_find(transaction, id)) {
        error_set(error, ERROR_CONFLICT, "pipeline_is_stored",
                  "the pipeline \"%s\" is stored, and has a writer of its own", id);
        error_hint(error, "use the routes under /pipelines/%s", id);
        return NULL;
    }
    /* No stored pipeline has such an id, so neither can take or give up the other's streams. */
    json_object_set_new(filled, "id", json_sprintf("caller:%s", id ? id : "default"));
    return json_pack("{sO sO}", "written", written, "filled", filled);
}

/* A source takes the bare event of a `source_input` message. */
static json_t *inputs_of(const struct call *call)
{
    json_t *texts = json_object_get(call->arguments, "texts"), *text;
    size_t i;

    if (!texts || text_equal(call->route->operation, "write"))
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

static json_t *request_of(const struct call *call, json_t *pipeline)
{
    json_t *request = json_copy(json_object_get(call->arguments, "body"));

    json_object_del(request, "source");
    /* Calls share one epoch, so that pushed events and a load can run side by side. */
    json_object_update_new(
        request, json_pack("{ss sO so* si sb sb}", "operation", call->route->operation, "pipeline",
                           pipeline, "inputs", inputs_of(call), "epoch", 1, "no_state", true,
                           "alter_tables", text_equal(call->route->operation, "setup")));
    return request;
}

static void on_prepared(void *context, json_t *result, const struct error *error)
{
    struct call *call = context;
    struct api *api = call->api;
    struct pool *pool = scheduler_pool(api->scheduler);
    size_t limit = MAX(pool_figures(pool).limit / 2, 1);
    struct error busy;

    /* They take no turns, so the other half of the workers is kept for stored pipelines. */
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
    stream->written = json_incref(json_object_get(result, "written"));
    stream->filled = json_incref(json_object_get(result, "filled"));
    api->stateless_runs++;

    AUTO_JSON json_t *request = request_of(call, stream->filled);

    stream->task = task_start(pool, request, LONGEST_RUN, &stream->observer);
}

static void handle_stateless(struct call *call)
{
    struct api *api = call->api;
    json_t *body = json_object_get(call->arguments, "body");
    const json_t *state = json_object_get(body, "state");
    struct error error;

    if (!api->schemas)
        api->schemas = openapi_schemas();
    if (!schema_check(json_object_get(api->schemas, call->route->body), body, "", &error) ||
        (json_object_size(state) && !sync_state_validate(state, "state", &error))) {
        call_fail(call, &error);
        return;
    }
    json_object_set_new(call->arguments, "writes", json_boolean(writes(call->route->operation)));
    call_submit(call, call->route->work, on_prepared);
}

#define STATELESS handle_stateless, stateless_prepare, .role = ROLE_ADMIN

const struct route stateless_routes[] = {
    {"POST", "/pipeline_check", "Try a pipeline's connections", STATELESS, .body = "StepRequest",
     STREAM_OF_MESSAGES, .operation = "check"},
    {"POST", "/pipeline_setup", "Make a pipeline's tables and webhook endpoint", STATELESS,
     .body = "StepRequest", STREAM_OF_MESSAGES, .operation = "setup"},
    {"POST", "/pipeline_teardown", "Give up a pipeline's streams and endpoint", STATELESS,
     .body = "StepRequest", STREAM_OF_MESSAGES, .operation = "teardown"},
    {"POST", "/source_discover", "List a source's streams", STATELESS, .body = "DiscoverRequest",
     STREAM_OF_MESSAGES, .operation = "discover"},
    {"POST", "/pipeline_read", "Read records from a pipeline's source", STATELESS,
     .body = "RunRequest", .verbatim = "stdin", STREAM_OF_MESSAGES, .operation = "read"},
    {"POST", "/pipeline_write", "Write records to a pipeline's destination", STATELESS,
     .body = "WriteRequest", .verbatim = "stdin", STREAM_OF_MESSAGES, .operation = "write"},
    {"POST", "/pipeline_sync", "Sync a pipeline from the caller's state", STATELESS,
     .body = "RunRequest", .verbatim = "stdin", STREAM_OF_MESSAGES, .operation = "sync"},
    {"POST", "/pipeline_sync_batch", "The same, answered with the eof alone", STATELESS,
     .body = "RunRequest", .verbatim = "stdin", .answer = "Eof", .operation = "sync"},
    {"POST", "/pipeline_handle_events", "Apply events to a pipeline's destination", STATELESS,
     .body = "EventsRequest", .verbatim = "events", STREAM_OF_MESSAGES, .operation = "sync"},
    {0},
};
