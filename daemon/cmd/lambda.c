#include "cmd/given_run.h"
#include "cmd/lambda_api.h"
#include "cmd/lambda_event.h"
#include "cmd/lambda_run.h"
#include "common/cli/command.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/compare.h"
#include "pipeline/document.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A sender gives up after about this long, and tries again later. */
enum { WEBHOOK_SECONDS = 25 };

#define TEXT_VARIABLE "SYNCD_PIPELINE_TEXT"

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {"time-limit", "SECONDS", "End each sync after this long at most", NULL, 0},
    {"alter-tables", NULL, "Wait up to 5 seconds to alter a busy table, or fail", NULL, 0},
    {0},
};

struct function {
    struct run_request sync;
    const struct source *source;
    const struct destination *destination;
};

/* A function has variables but no files of its own, so the text is read as if it were one. */
static bool read_request(struct invocation *invocation, struct run_request *request,
                         struct arena *arena, struct error *error)
{
    const char *text = getenv(TEXT_VARIABLE);

    if (!text || !*text)
        return given_run(invocation, request, arena, error);
    if (flag_value(invocation, "config"))
        return error_usage(error, "both " TEXT_VARIABLE " and a pipeline's file are given");

    int file = memfd_create("pipeline", MFD_CLOEXEC);

    if (file < 0)
        return error_set(error, ERROR_TRANSIENT, "system", "cannot hold " TEXT_VARIABLE ": %m");

    const char *path = arena_printf(arena, "/proc/self/fd/%d", file);

    json_object_set_new(invocation->given, "config", json_pack("[s]", path));

    bool is_read = dprintf(file, "%s", text) < 0
                       ? error_set(error, ERROR_TRANSIENT, "system", "%s: %m", path)
                       : given_run(invocation, request, arena, error);

    close(file);
    if (!is_read && text_starts_with(error->message, path))
        text_copy(error->message, sizeof error->message,
                  arena_printf(arena, TEXT_VARIABLE "%s", error->message + strlen(path)));
    return is_read;
}

/* Each instance has its own disk, which goes with it, and SQLite cannot be shared over EFS. */
static bool check_destination(const struct function *function, struct arena *arena,
                              struct error *error)
{
    const struct connector *connector = &function->destination->connector;
    struct config_keys keys = document_config_keys(connector, arena);
    const char *const *databases = function->destination->database_keys;
    const char *problem =
        function->destination->read_checkpoint ? NULL : "keeps no checkpoint for the next call";

    for (size_t i = 0; databases && i < keys.count; i++)
        if (text_equal(keys.items[i].name, *databases) &&
            text_equal(keys.items[i].address_kind, "file"))
            problem = "is a file, which Lambda would throw away with its instance";
    if (!problem)
        return true;
    error_invalid(error, "destination", "%s %s", connector->type, problem);
    return error_hint(error, "use Postgres");
}

static bool initialize(struct function *function, struct invocation *invocation,
                       struct arena *arena, struct error *error)
{
    if (!read_request(invocation, &function->sync, arena, error))
        return false;
    function->source = resolve_source(function->sync.pipeline, error);
    function->destination = resolve_destination(function->sync.pipeline, error);
    return function->source && function->destination && check_destination(function, arena, error);
}

static json_t *http_response(int status, const char *code, const char *message)
{
    AUTO_JSON json_t *body =
        code ? json_pack("{s{ss ss}}", "error", "code", code, "message", message)
             : json_pack("{sb}", "received", true);
    AUTO_FREE char *text = json_compact(body);

    return json_pack("{si s{ss} ss sb}", "statusCode", status, "headers", "Content-Type",
                     "application/json", "body", text, "isBase64Encoded", false);
}

/*
 * The run leaves the checkpoint alone, and so can go beside a sync in another instance. Stamps
 * decide between their rows. Only a SQL database can take two writers; elsewhere it takes over.
 */
static bool store_event(const struct function *function, const struct buffer *body, double deadline,
                        struct error *error)
{
    AUTO_JSON json_t *inputs = json_pack("[o]", json_stringn_nocheck(body->data, body->size));
    bool joins = function->destination->dialect;
    struct run_request request = {
        .operation = OPERATION_SYNC,
        .pipeline = function->sync.pipeline,
        .inputs = inputs,
        .no_state = joins,
        .joins = joins,
        .short_waits = true,
        .shares_rate_limit = true,
    };
    AUTO_JSON json_t *outcome =
        lambda_run(&request, fmin(deadline, clock_monotonic() + WEBHOOK_SECONDS), error);

    return outcome && (!json_flag_or(outcome, "has_more", true) ||
                       error_set(error, ERROR_TRANSIENT, "unfinished", "its run ended early (%s)",
                                 json_text_or(outcome, "reason", "")));
}

/* Anyone can call a function URL, so the cause of a failure goes only to the log. */
static json_t *take_webhook(const struct function *function, const struct lambda_event *event,
                            double deadline)
{
    struct error error;

    if (!function->source->authenticate)
        return http_response(404, "not_found", "this pipeline takes no webhooks");
    if (!event->is_post)
        return http_response(405, "method_not_allowed", "webhooks come by POST");

    AUTO_FREE char *id = function->source->authenticate(
        pipeline_config(function->sync.pipeline, SIDE_SOURCE), event->signature,
        buffer_text(&event->body), event->body.size, clock_wall_ms() / 1000, &error);

    if (!id) {
        if (event->signature)
            log_error(LOG_WARN, NULL, "a webhook was refused", &error);
        return http_response(error.kind == ERROR_INVALID ? 400 : 401, error.code, error.message);
    }
    if (store_event(function, &event->body, deadline, &error))
        return http_response(200, NULL, NULL);
    error_prefix(&error, "event %.80s is not stored", id);
    log_error(LOG_ERROR, NULL, NULL, &error);
    return http_response(503, "unavailable", "the event cannot be stored now");
}

static json_t *handle(const struct function *function, const struct lambda_call *call,
                      struct error *error)
{
    AUTO_LAMBDA_EVENT struct lambda_event event = {0};

    if (!lambda_event_parse(buffer_text(&call->payload), call->payload.size,
                            function->source->signature_header, &event, error))
        return NULL;
    if (event.is_http)
        return take_webhook(function, &event, call->deadline);

    json_t *outcome = lambda_run(&function->sync, call->deadline, error);

    if (outcome)
        log_write(LOG_INFO, json_copy(outcome), "the sync has ended");
    return outcome;
}

/* Returns only when the Runtime API has failed. */
static void serve(struct lambda_api *api, const struct function *function, struct error *error)
{
    struct lambda_call call = {0};

    for (bool is_up = true; is_up && lambda_api_next(api, &call, error);) {
        struct error failure;
        AUTO_JSON json_t *response = handle(function, &call, &failure);

        if (!response)
            log_error(LOG_ERROR, NULL, NULL, &failure);
        is_up = response ? lambda_api_respond(api, &call, response, error)
                         : lambda_api_fail(api, &call, &failure, error);
    }
    buffer_free(&call.payload);
}

static int run(struct invocation *invocation)
{
    AUTO_ARENA struct arena arena = {0};
    struct error error, unreported;
    struct function function = {0};
    struct lambda_api *api = lambda_api_new(&error);

    if (api && initialize(&function, invocation, &arena, &error))
        serve(api, &function, &error);
    else if (api && !lambda_api_fail(api, NULL, &error, &unreported))
        error_report(&unreported);
    lambda_api_free(api);
    return error_report(&error);
}

static const struct command cmd_lambda = {
    .name = "lambda",
    .summary = "Run as an AWS Lambda function",
    .details = "A call from a function URL, API Gateway or a load balancer is a webhook. The\n"
               "answer is 200 once the change is committed, 401 for a bad signature, 400 for a\n"
               "body that is not an event, and otherwise 503.\n\n"
               "Any other call runs a sync, and the next call resumes it. The sync ends 10\n"
               "seconds before the deadline, or after three quarters of a shorter time. The\n"
               "answer has has_more, reason and records. A sync that fails, or stores nothing\n"
               "while Stripe is failing, is a function error.\n\n"
               "Give the pipeline as for \"syncd sync\", or as text in " TEXT_VARIABLE ". The\n"
               "destination must keep the checkpoint, and cannot be a file.\n\n"
               "  syncd lambda --streams customer,invoice",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_lambda);
