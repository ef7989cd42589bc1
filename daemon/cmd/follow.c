#include "cmd/follow.h"

#include "cmd/follow_receiver.h"
#include "cmd/foreground.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/compare.h"

#include <math.h>

/* Anyone can send a bad webhook, so a refusal is logged only this often. */
enum { REFUSAL_LOG_INTERVAL = 5 * MINUTE };

struct follower {
    struct output *output;
    struct sink log;
    struct foreground *foreground;
    struct receiver *receiver; /* NULL if it takes no webhooks */
    struct webhook_plan webhooks;
    json_t *pipeline;
    double deadline;
    struct arena arena;
    const struct error *setup_warning; /* such as that the endpoint was refused; or NULL */
    double refusal_logged_at;
};

/* The source cannot know of webhooks that never reached it. */
static void add_warning(struct follower *follower, const char *type, json_t *payload)
{
    struct error refusal;
    bool has_refused = receiver_has_refused(follower->receiver, &refusal);

    output_add_warning(type, payload, has_refused ? &refusal : follower->setup_warning);
    if (has_refused && clock_monotonic() >= follower->refusal_logged_at + REFUSAL_LOG_INTERVAL) {
        follower->refusal_logged_at = clock_monotonic();
        sink_warn(&follower->log, &refusal);
    }
}

static void on_message(void *context, const struct run_report *report, const char *type,
                       json_t *payload)
{
    struct follower *follower = context;

    if (text_equal(type, "progress"))
        add_warning(follower, type, payload);
    if (text_equal(type, "ack"))
        receiver_acknowledge(follower->receiver, report->totals.acknowledged);
    else if (!text_equal(type, "control")) /* that message holds secrets */
        output_message(follower->output, type, payload);
}

static void on_sync(void *context, struct run *run)
{
    struct follower *follower = context;

    if (run)
        receiver_attach(follower->receiver, run, pipeline_config(follower->pipeline, SIDE_SOURCE));
    else
        receiver_detach(follower->receiver);
}

static bool start_receiver(struct follower *follower, const char *address, struct error *error)
{
    const struct source *source = resolve_source(follower->pipeline, error);

    if (!source)
        return false;
    if (!source->plan_webhooks)
        return !address ||
               error_invalid(error, "source.type", "%s takes no webhooks", source->connector.type);
    if (!source->plan_webhooks(pipeline_config(follower->pipeline, SIDE_SOURCE), address != NULL,
                               &follower->webhooks, error))
        return false;
    if (!address && !follower->webhooks.port)
        return true;
    if (!address)
        address = arena_printf(&follower->arena, "127.0.0.1:%d", follower->webhooks.port);
    follower->receiver = receiver_new(address, source, error);
    if (follower->receiver)
        sink_log(&follower->log, LOG_INFO, "listening for webhooks on %s", address);
    return follower->receiver != NULL;
}

static struct driver *driver_of(const struct follower *follower)
{
    return foreground_driver(follower->foreground);
}

static struct run_request request_for_source(const struct follower *follower,
                                             enum operation operation)
{
    return (struct run_request){
        .operation = operation, .only = RUN_SOURCE_ONLY, .pipeline = follower->pipeline};
}

static struct run_result make_endpoint(struct follower *follower)
{
    struct run_result setup = driver_retry(
        driver_of(follower), request_for_source(follower, OPERATION_SETUP), follower->deadline);
    size_t count = setup.report->warning_count;

    if (count)
        follower->setup_warning = arena_error(&follower->arena, &setup.report->warnings[count - 1]);
    return setup;
}

static void remove_endpoint(struct follower *follower)
{
    struct run_request teardown = request_for_source(follower, OPERATION_TEARDOWN);
    const struct error *failure = driver_execute(driver_of(follower), &teardown).report->error;

    if (failure)
        sink_log(&follower->log, LOG_WARN,
                 "%s; it is left until the next start, or until you delete it", failure->message);
}

/* A source that does not poll has no other way to bring in the change of a refused webhook. */
static void fail_if_changes_are_missing(struct follower *follower, json_t *eof)
{
    struct error error;

    if (!receiver_has_refused(follower->receiver, &error) ||
        pipeline_can_replay_changes(follower->pipeline))
        return;
    error.kind = ERROR_BLOCKED;
    error_hint(&error, "check the signing secret and this machine's clock; one run that polls "
                       "brings in what was missed");
    output_add_failure(eof, &error);
}

static int follow(struct follower *follower, struct run_request request)
{
    struct run_result result = {0};

    if (follower->webhooks.has_endpoint)
        result = make_endpoint(follower);

    bool may_sync = !result.report || (!result.report->error && !result.report->has_more);

    if (may_sync)
        result = driver_retry(driver_of(follower), request, follower->deadline);

    /* The teardown replaces the result. */
    AUTO_JSON json_t *eof = json_incref(result.eof);
    bool has_failed = result.report->error, is_loaded = result.report->status.is_loaded;

    if (may_sync && follower->webhooks.has_endpoint)
        remove_endpoint(follower);
    add_warning(follower, "eof", eof);
    if (!has_failed)
        fail_if_changes_are_missing(follower, eof);
    return foreground_finish(follower->foreground, eof, is_loaded);
}

int follow_run(struct run_request request, const char *address, bool is_plain)
{
    struct output *output = output_new(true, is_plain);
    struct follower follower = {
        .output = output,
        .log = {output_send, output},
        .pipeline = request.pipeline,
        .deadline = request.time_limit > 0 ? clock_monotonic() + request.time_limit : INFINITY,
        .refusal_logged_at = -INFINITY,
    };
    struct error error;

    request.follow = true;
    follower.foreground =
        foreground_new(output, (struct driver_observer){on_message, on_sync, &follower}, &error);

    int status = follower.foreground && start_receiver(&follower, address, &error)
                     ? follow(&follower, request)
                     : error_report(&error);

    receiver_free(follower.receiver);
    foreground_free(follower.foreground);
    output_free(output);
    arena_release(&follower.arena);
    return status;
}
