#include "cmd/follow.h"

#include "cmd/follow_receiver.h"
#include "cmd/foreground.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/pipeline.h"
#include "engine/resolve.h"
#include "scheduler/outcome.h"

#include <math.h>

enum {
    QUIET_SECONDS = 5 * MINUTE, /* between lines of progress that say nothing new */
    STEADY_SECONDS = 6 * MINUTE /* longer than a source keeps retrying within one run */
};

struct follower {
    struct foreground *foreground;
    struct sink sink;
    struct receiver *receiver;
    json_t *request, *pipeline;
    double deadline;
    uint64_t shown_digest;
    double shown_at;
    json_t *warning; /* the source's own from its setup, as shown; or NULL */
    double warned_at;
};

/* Of all in a progress message that does not change by itself. */
static uint64_t digest_of(const json_t *progress)
{
    uint64_t digest =
        text_hash(json_array_size(json_object_get(progress, "owed")),
                  json_text_or(json_object_get(progress, "source"), "waiting_on", ""));
    const char *name;
    json_t *stream;

    digest = text_hash(digest + json_is_true(json_at(progress, "source.loaded")),
                       json_text_or(json_at(progress, "source.warning"), "code", ""));
    json_object_foreach (json_object_get(progress, "streams"), name, stream)
        digest = text_hash(digest + (uint64_t)json_int_or(stream, "record_count", 0),
                           json_text_or(stream, "status", ""));
    return digest;
}

static bool is_news(struct follower *follower, const char *type, const json_t *payload)
{
    /* Each poll moves the global state, which the destination keeps and `eof` gives. */
    if (text_equal(type, "source_state"))
        return !text_equal(json_text(payload, "state_type"), "global");
    if (!text_equal(type, "progress"))
        return true;

    uint64_t digest = digest_of(payload);

    if (digest == follower->shown_digest && clock_monotonic() < follower->shown_at + QUIET_SECONDS)
        return false;
    follower->shown_digest = digest;
    follower->shown_at = clock_monotonic();
    return true;
}

/* The source cannot know of webhooks that never reached it. */
static void add_warning(struct follower *follower, json_t *progress)
{
    json_t *source = json_object_get(progress, "source");
    struct error refusal;
    bool has_refused = receiver_has_refused(follower->receiver, &refusal);

    if (!json_is_object(json_object_get(source, "warning")))
        json_object_set_new(source, "warning",
                            has_refused ? error_show(&refusal) : json_incref(follower->warning));
    /* Anyone can send a bad webhook, so this is rationed. */
    if (has_refused && clock_monotonic() >= follower->warned_at + QUIET_SECONDS) {
        follower->warned_at = clock_monotonic();
        sink_warn(&(struct sink){foreground_print, follower->foreground}, &refusal);
    }
}

static void take_message(void *context, const char *type, json_t *payload)
{
    struct follower *follower = context;
    const char *kind = json_text(payload, "control_type");
    json_t *end = json_object_get(follower->pipeline,
                                  text_equal(kind, "source_config") ? "source" : "destination");

    if (text_equal(type, "progress"))
        add_warning(follower, payload);
    if (text_equal(type, "ack"))
        receiver_acknowledge(follower->receiver, json_int_or(payload, "sequence", 0));
    else if (text_equal(type, "control")) /* it holds secrets, and is not for printing */
        json_object_set(end, json_text(end, "type"), json_object_get(payload, kind));
    else if (is_news(follower, type, payload))
        foreground_print(follower->foreground, type, json_incref(payload));
    json_decref(payload);
}

static json_t *run_once(struct follower *follower, json_t *request)
{
    const char *operation = json_text(request, "operation");
    struct run *run = run_new(request, foreground_limiter(follower->foreground), &follower->sink);

    if (text_equal(operation, "sync"))
        receiver_attach(follower->receiver, run, pipeline_config(follower->pipeline, SIDE_SOURCE));

    /* A teardown comes after the signal, and only a second one ends it. */
    json_t *eof = text_equal(operation, "teardown") ? run_execute(run)
                                                    : foreground_execute(follower->foreground, run);

    receiver_detach(follower->receiver);
    run_free(run);
    return eof;
}

/* Runs the request until it ends for a reason that does not pass, and returns its last `eof`. */
static json_t *persist(struct follower *follower, json_t *request)
{
    struct attempt attempt = {.step = STEP_SYNC};

    for (;;) {
        double began = clock_monotonic();

        if (isfinite(follower->deadline))
            json_object_set_new(request, "time_limit", json_real(follower->deadline - began));

        json_t *eof = run_once(follower, request);
        struct error error;

        if (!json_object_get(eof, "error"))
            return eof;
        error_from_json(&error, json_object_get(eof, "error"));
        if (error.kind != ERROR_TRANSIENT)
            return eof;
        attempt.eof = eof;
        attempt.chance = (double)arc4random() / UINT32_MAX;
        attempt.progressed =
            clock_monotonic() > began + STEADY_SECONDS ||
            json_integer_value(json_at(eof, "request_progress.derived.total_record_count"));

        struct outcome outcome = outcome_judge(&attempt);

        if (clock_monotonic() + outcome.delay >= follower->deadline)
            return eof;
        attempt.failures = outcome.failures;
        sink_log(&follower->sink, LOG_WARN, "%s (next try in %s)", error.message,
                 duration_format(ceil(outcome.delay)).text);
        if (!foreground_rest(follower->foreground, outcome.delay))
            return eof;
        /* For a destination that keeps no checkpoint. */
        json_object_set(request, "state", json_object_get(eof, "ending_state"));
        json_decref(eof);
    }
}

static json_t *request_for_source(const struct follower *follower, const char *operation)
{
    return json_pack("{ss ss sO}", "operation", operation, "only", "source", "pipeline",
                     follower->pipeline);
}

/* Keeps a warning of the setup, such as that the endpoint was refused. */
static void take_setup_message(void *context, const char *type, json_t *payload)
{
    struct follower *follower = context;

    if (text_equal(type, "log") && json_is_string(json_at(payload, "data.code"))) {
        json_decref(follower->warning);
        follower->warning = json_deep_copy(json_object_get(payload, "data"));
    }
    take_message(context, type, payload);
}

static json_t *sync_with_endpoint(struct follower *follower)
{
    AUTO_JSON json_t *setup = request_for_source(follower, "setup");

    follower->sink.send = take_setup_message;

    json_t *eof = persist(follower, setup);

    follower->sink.send = take_message;
    if (!text_equal(json_text(eof, "status"), "succeeded"))
        return eof;
    json_decref(eof);
    eof = persist(follower, follower->request);

    AUTO_JSON json_t *teardown = request_for_source(follower, "teardown");
    AUTO_JSON json_t *removal = run_once(follower, teardown);
    const char *problem = json_text(json_object_get(removal, "error"), "message");

    if (problem)
        sink_log(&follower->sink, LOG_WARN,
                 "%s; it is left until the next start, or until you delete it", problem);
    return eof;
}

static bool start_receiver(struct follower *follower, const char *address, struct error *error)
{
    const json_t *config = pipeline_config(follower->pipeline, SIDE_SOURCE);
    const json_t *secret = json_object_get(config, "webhook_secret");
    const struct source *source = resolve_source(follower->pipeline, error);
    long long port = json_int_or(config, "webhook_port", 0);
    bool registers = json_text(config, "webhook_url") != NULL;
    AUTO_FREE char *chosen = address ? xstrdup(address) : xasprintf("127.0.0.1:%lld", port);

    if (!source)
        return false;
    if (!address && !port)
        return !registers || error_invalid(error, "source.stripe.webhook_port",
                                           "is needed to take the webhooks of webhook_url");
    if (!source->authenticate || !(registers || json_is_string(secret) || json_array_size(secret)))
        return error_invalid(error, "source.stripe.webhook_secret",
                             "is needed to take webhooks, unless webhook_url is set");
    follower->receiver = receiver_new(chosen, source, error);
    if (follower->receiver)
        sink_log(&follower->sink, LOG_INFO, "listening for webhooks on %s", chosen);
    return follower->receiver != NULL;
}

/* With no polling, the change in a refused webhook is missing from the copy. */
static void judge_refusals(struct follower *follower, json_t *eof)
{
    struct error error;

    add_warning(follower, json_object_get(eof, "run_progress"));
    if (json_object_get(eof, "error") || !receiver_has_refused(follower->receiver, &error) ||
        json_flag_or(pipeline_config(follower->pipeline, SIDE_SOURCE), "poll_events", true))
        return;
    error.kind = ERROR_BLOCKED;
    error_hint(&error, "check the signing secret and this machine's clock; one run that polls "
                       "brings in what was missed");
    json_object_update_new(eof, json_pack("{ss ss so}", "status", "failed", "reason", "error",
                                          "error", error_to_json(&error)));
}

int follow_run(json_t *request, const char *address)
{
    struct error error;
    struct follower follower = {
        .foreground = foreground_new(&error),
        .sink = {take_message, &follower},
        .request = request,
        .pipeline = json_object_get(request, "pipeline"),
        .deadline = clock_monotonic() + json_number_or(request, "time_limit", INFINITY),
        .warned_at = -INFINITY,
    };

    if (!follower.foreground || !start_receiver(&follower, address, &error)) {
        foreground_free(follower.foreground);
        return error_report(&error);
    }
    json_object_set_new(request, "follow", json_true());

    AUTO_JSON json_t *eof =
        json_text(pipeline_config(follower.pipeline, SIDE_SOURCE), "webhook_url")
            ? sync_with_endpoint(&follower)
            : persist(&follower, request);

    judge_refusals(&follower, eof);
    receiver_free(follower.receiver);
    json_decref(follower.warning);
    return foreground_finish(follower.foreground, eof,
                             json_is_true(json_at(eof, "run_progress.source.loaded")));
}
