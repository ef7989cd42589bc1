/* Routes that run a step of a stored pipeline for a client. */
#include "api/routes.h"

#include "api/change.h"
#include "api/run_stream.h"
#include "common/clock.h"
#include "common/json.h"
#include "pipeline/runnable.h"
#include "store/checkpoints.h"
#include "store/pipelines.h"

#include <float.h>
#include <math.h>

struct client_run {
    struct call *call;
    struct run_request request; /* the transaction owns its pipeline and state */
};

/* NULL for an operation that writes nothing. The others are jobs, so a pipeline has one writer. */
static const struct job_kind *job_kind_for(enum operation operation)
{
    switch (operation) {
    case OPERATION_SETUP:
        return &setup_job;
    case OPERATION_TEARDOWN:
        return &teardown_job;
    case OPERATION_SYNC:
        return &sync_job;
    default:
        return NULL;
    }
}

static void prepare_work(struct transaction *transaction, void *context)
{
    struct client_run *run = context;
    const struct call *call = run->call;
    const struct pipeline *pipeline = pipelines_require(transaction, call->id);
    struct caller caller = caller_of(call);

    if (!pipeline)
        return;

    json_t *filled = call->body ? runnable_draft(transaction, &caller, pipeline, call->body)
                                : runnable_stored(transaction, pipeline);

    /* A job gets its pipeline when it is claimed. */
    if (!job_kind_for(run->request.operation))
        run->request.pipeline = filled;
    if (run->request.operation == OPERATION_CHECK)
        run->request.state = checkpoints_state(transaction, call->id);
}

static void on_prepared(void *context, const struct error *error)
{
    AUTO_FREE struct client_run *run = context;
    struct call *call = run->call;
    const struct job_kind *kind = job_kind_for(run->request.operation);
    struct run_stream *stream = run_stream_begin(call, error);

    if (stream && kind)
        stream->runner = scheduler_run_for_client(api_of(call)->scheduler, call->id, kind,
                                                  &run->request, &stream->observer);
    else if (stream)
        stream->task = task_start(pool_of(call), &run->request, LONGEST_CHECK, &stream->observer);
}

static struct run_request request_of(const struct call *call)
{
    const json_t *query = call->query, *time_limit = json_object_get(query, "time_limit");
    const json_t *replay_after = json_object_get(query, "created_after");
    enum operation operation = call->route->action->operation;

    return (struct run_request){
        .operation = operation,
        .only = name_index(run_side_names, json_text_or(query, "only", "both")),
        .alter_tables = operation == OPERATION_SETUP,
        /* To the engine, zero is no limit. */
        .time_limit = time_limit ? fmax(json_number_value(time_limit), FLT_EPSILON) : 0,
        .state_limit = json_int_or(query, "state_limit", 0),
        .run_id = json_text(query, "run_id"),
        .reset_state = json_flag_or(query, "reset_state", false),
        .replays = replay_after != NULL,
        .replay_after = json_integer_value(replay_after),
    };
}

static void handle_run(struct call *call)
{
    struct client_run *run = xmalloc(sizeof *run);

    *run = (struct client_run){call, request_of(call)};
    handler_write(call, prepare_work, on_prepared, run);
}

static void handle_replay(struct call *call)
{
    if (!json_object_get(call->query, "created_after"))
        json_object_set_new(call->query, "created_after",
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

#define RUN(name) ACTION(.operation = OPERATION_##name)
#define NO_BODY(stateless_route)                                                                   \
    .body_hint = "change the pipeline with a PATCH, or send a whole one to " stateless_route

const struct route run_routes[] = {
    {"POST", "/pipelines/{id}/check", "Test its connections", handle_run, RUN(CHECK), one_side,
     ROLE_ADMIN, NO_BODY("/pipeline_check"), STREAM_OF_MESSAGES, .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/draft/check", "Test the connections of an unsaved edit", handle_run,
     RUN(CHECK), one_side, ROLE_ADMIN, .body = "PipelineInput", STREAM_OF_MESSAGES,
     .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/draft/discover", "List the streams of an unsaved edit", handle_run,
     RUN(DISCOVER), .role = ROLE_ADMIN, .body = "PipelineInput", STREAM_OF_MESSAGES,
     .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/setup", "Make its tables, and add missing columns", handle_run,
     RUN(SETUP), one_side, ROLE_ADMIN, NO_BODY("/pipeline_setup"), STREAM_OF_MESSAGES,
     .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/teardown", "Release its streams and checkpoint; pause it first",
     handle_run, RUN(TEARDOWN), one_side, ROLE_ADMIN, NO_BODY("/pipeline_teardown"),
     STREAM_OF_MESSAGES, .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/sync", "Sync now", handle_run, RUN(SYNC), sync_limits, ROLE_ADMIN,
     NO_BODY("/pipeline_sync"), STREAM_OF_MESSAGES, .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/sync_batch", "Sync now, returning only the eof", handle_run,
     RUN(SYNC), sync_limits, ROLE_ADMIN, NO_BODY("/pipeline_sync"), .answer = "Eof",
     .scoping = SCOPING_PIPELINE},
    {"POST", "/pipelines/{id}/simulate_webhook_sync", "Apply its recent events again",
     handle_replay, RUN(SYNC), replay_start, ROLE_ADMIN, NO_BODY("/pipeline_sync"),
     STREAM_OF_MESSAGES, .scoping = SCOPING_PIPELINE},
    {0},
};
