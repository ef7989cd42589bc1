/* Routes that run a step of a stored pipeline for a client. */
#include "api/routes.h"

#include "api/body.h"
#include "api/change.h"
#include "api/run_stream.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "pipeline/validate.h"
#include "scheduler/configs.h"
#include "store/checkpoints.h"
#include "store/pipelines.h"

/* The query parameters that are keys of the engine's request too. */
static const char *const option_names[] = {"only", "time_limit", "state_limit", "run_id",
                                           "reset_state"};

/* What only looks is a bare task. What writes is a job, so that a pipeline has one writer. */
static void on_prepared(void *context, json_t *prepared, const struct error *error)
{
    struct call *call = context;
    struct run_stream *stream = run_stream_begin(call, error);

    if (!stream)
        return;

    const char *operation = call->route->operation;
    AUTO_JSON json_t *options = json_pack("{sb}", "alter_tables", text_equal(operation, "setup"));

    if (text_equal(operation, "check") || text_equal(operation, "discover")) {
        AUTO_JSON json_t *request =
            change_check(json_object_get(prepared, "pipeline"), json_text(call->arguments, "only"),
                         json_object_get(prepared, "state"));

        json_object_set_new(request, "operation", json_string(operation));
        stream->task = task_start(scheduler_pool(call->api->scheduler), request, LONGEST_CHECK,
                                  &stream->observer);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(option_names); i++)
        json_object_set(options, option_names[i],
                        json_object_get(call->arguments, option_names[i]));
    json_object_set(options, "replay_after", json_object_get(call->arguments, "created_after"));
    stream->runner = queue_attend(call->api->scheduler, json_text(call->arguments, "id"), operation,
                                  options, &stream->observer);
}

/* {"pipeline"}, and for a check its "state". */
static json_t *prepared_from(struct transaction *transaction, const json_t *arguments,
                             json_t *filled)
{
    json_t *state = json_flag_or(arguments, "checks", false)
                        ? checkpoints_state(transaction, json_text(arguments, "id"))
                        : NULL;

    return json_pack("{sO* sO*}", "pipeline", filled, "state", state);
}

static json_t *pipeline_prepare_run(struct transaction *transaction, json_t *arguments)
{
    return prepared_from(
        transaction, arguments,
        vet_runnable(transaction, pipelines_require(transaction, json_text(arguments, "id"))));
}

/* The body, as a PUT would store it and under the same guards, with its credentials filled in. */
static json_t *pipeline_prepare_draft(struct transaction *transaction, json_t *arguments)
{
    json_t *pipeline = vet_target(transaction, arguments);
    const json_t *stored = pipeline ? pipelines_document(transaction, pipeline) : NULL;
    json_t *edited = body_document(transaction, arguments);

    if (!stored || !vet_edit(transaction, pipeline, stored, edited))
        return NULL;
    return prepared_from(
        transaction, arguments,
        vet_document(transaction, configs_fill(transaction, stored), edited, arguments));
}

/* Streams the route's operation as NDJSON. Its work gives the filled-in pipeline. */
static void handle_run(struct call *call)
{
    json_object_set_new(call->arguments, "checks",
                        json_boolean(text_equal(call->route->operation, "check")));
    call_submit(call, call->route->work, on_prepared);
}

/* Runs the pipeline's events since `created_after`. */
static void handle_replay(struct call *call)
{
    if (!json_object_get(call->arguments, "created_after"))
        json_object_set_new(call->arguments, "created_after",
                            json_integer(clock_wall_ms() / 1000 - DAY));
    handle_run(call);
}

/* clang-format off */
#define ONLY {"only", PARAMETER_TEXT, "The one side concerned", .choices = "source, destination"}
/* clang-format on */

static const struct parameter one_side[] = {ONLY, {0}};

static const struct parameter sync_limits[] = {
    ONLY,
    {"time_limit", PARAMETER_SECONDS, .summary = "End the run after this long"},
    {"state_limit", PARAMETER_INTEGER, "End it after this many checkpoints", 1,
     .highest = INT64_MAX},
    {"run_id", PARAMETER_TEXT, .summary = "Runs with one id add up their progress"},
    {"reset_state", PARAMETER_FLAG, .summary = "Load everything again"},
    {0},
};

static const struct parameter replay_start[] = {
    {"created_after", PARAMETER_TIME, .summary = "Events after this time; a day ago if absent"},
    {0},
};

const struct route run_routes[] = {
    {"POST", "/pipelines/{id}/check", "Try its connections", handle_run, pipeline_prepare_run,
     one_side, ROLE_ADMIN, STREAM_OF_MESSAGES, .operation = "check"},
    {"POST", "/pipelines/{id}/draft/check", "Try the connections of an edit that is not stored",
     handle_run, pipeline_prepare_draft, one_side, ROLE_ADMIN, .body = "PipelineInput",
     STREAM_OF_MESSAGES, .operation = "check"},
    {"POST", "/pipelines/{id}/draft/discover", "List the streams of an edit that is not stored",
     handle_run, pipeline_prepare_draft, .role = ROLE_ADMIN, .body = "PipelineInput",
     STREAM_OF_MESSAGES, .operation = "discover"},
    {"POST", "/pipelines/{id}/setup", "Make its tables, and add missing columns", handle_run,
     pipeline_prepare_run, one_side, ROLE_ADMIN, STREAM_OF_MESSAGES, .operation = "setup"},
    {"POST", "/pipelines/{id}/teardown", "Give up its streams", handle_run, pipeline_prepare_run,
     one_side, ROLE_ADMIN, STREAM_OF_MESSAGES, .operation = "teardown"},
    {"POST", "/pipelines/{id}/sync", "Catch up now", handle_run, pipeline_prepare_run, sync_limits,
     ROLE_ADMIN, STREAM_OF_MESSAGES, .operation = "sync"},
    {"POST", "/pipelines/{id}/sync_batch", "Catch up now, and answer with the eof alone",
     handle_run, pipeline_prepare_run, sync_limits, ROLE_ADMIN, .answer = "Eof",
     .operation = "sync"},
    {"POST", "/pipelines/{id}/simulate_webhook_sync", "Apply its recent events again",
     handle_replay, pipeline_prepare_run, replay_start, ROLE_ADMIN, STREAM_OF_MESSAGES,
     .operation = "sync"},
    {0},
};
