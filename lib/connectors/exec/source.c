/* A program as a source. */
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/exec/invocation.h"
#include "connectors/exec/stream_health.h"
#include "engine/polling.h"
#include "engine/row_parser.h"
#include "engine/schema.h"

#include <string.h>

enum { LARGEST_GROUP = 10000 };

static bool has_valid_key(const json_t *stream)
{
    AUTO_JSON json_t *schema = json_pack("{ss s{ss si s{ss}}}", "type", "array", "items", "type",
                                         "array", "minItems", 1, "items", "type", "string");
    const json_t *key = json_object_get(stream, "primary_key");
    struct error ignored;

    return !key || schema_check(schema, key, "", &ignored);
}

static json_t *discover(const struct connector *self, const json_t *config, struct error *error)
{
    AUTO_JSON json_t *catalog = invoke_for_message(program_of(self), "discover", "catalog", error);
    AUTO_JSON json_t *names = json_object();
    json_t *streams = json_object_get(catalog, "streams"), *stream;
    const char *problem = json_array_size(streams) ? NULL : "its catalog has no streams";
    size_t i;

    (void)config;
    if (!catalog)
        return NULL;
    json_array_foreach (streams, i, stream) {
        const char *name = json_text_or(stream, "name", "");

        /* Those are the names of syncd's own tables and checkpoint keys. */
        if (!*name || strchr("_@", *name))
            problem = "a stream's name is empty, or starts with _ or @";
        else if (json_object_get(names, name))
            problem = "two streams have one name";
        else if (!has_valid_key(stream))
            problem = "a primary_key is not a list of paths, such as [[\"id\"]]";
        json_object_set(names, name, stream);
    }
    if (problem)
        error_set(error, ERROR_BLOCKED, "bad_catalog", "source-%s discover: %s", self->type,
                  problem);
    return problem ? NULL : json_incref(catalog);
}

/* A program names its account in `setup`, and the destination's setup needs that account. */
static json_t *identify(const struct source_request *request, struct error *error)
{
    struct program *program = program_of(request->self);
    bool sets_up = request->options->operation != OPERATION_TEARDOWN &&
                   request->options->only != RUN_DESTINATION_ONLY;

    if (sets_up && !invoke_optional(program, "setup", request->catalog, error))
        return NULL;
    return json_deep_copy(program->config);
}

static bool teardown(const struct source_request *request, struct error *error)
{
    return invoke_optional(program_of(request->self), "teardown", NULL, error);
}

struct reading {
    const struct source_request *request;
    struct program *program;
    struct invocation *invocation;
    struct row_parser parser;
    struct stream_health *health;
    json_t *checkpoint;
    json_t *group; /* [key, state] pairs, held until the state that ends their group */
    bool warned_of_state;
};

static json_t *state_for_program(json_t *checkpoint)
{
    json_t *streams = json_copy(checkpoint);
    json_t *global = json_object_get(checkpoint, GLOBAL_STATE_KEY);

    json_object_del(streams, GLOBAL_STATE_KEY);
    return json_pack("{so so}", "streams", streams, "global",
                     global ? json_incref(global) : json_object());
}

/* A program could not resume from a state that its own spec refuses. */
static bool is_resumable(struct reading *reading, const json_t *state)
{
    struct error problem;

    if (schema_check(json_object_get(reading->program->spec, "source_state_stream"), state, "state",
                     &problem))
        return true;
    if (!reading->warned_of_state)
        sink_log(reading->request->sink, LOG_WARN,
                 "source-%s sent a state that its spec refuses, so the one before it is kept (%s)",
                 reading->program->connector.type, problem.message);
    reading->warned_of_state = true;
    return false;
}

static void flush_group(struct reading *reading)
{
    json_t *pair;
    size_t i;

    json_array_foreach (reading->group, i, pair) {
        const char *key = json_string_value(json_array_get(pair, 0));
        json_t *state = json_array_get(pair, 1);

        if (json_is_null(state))
            json_object_del(reading->checkpoint, key);
        else
            json_object_set_new(reading->checkpoint, key, json_deep_copy(state));
        record_queue_state(reading->request->queue, key, json_deep_copy(state),
                           i + 1 < json_array_size(reading->group));
    }
    json_array_clear(reading->group);
}

static bool take_state(struct reading *reading, const json_t *payload, struct error *error)
{
    bool groups = wire_has_addition(reading->program->spec, ADDITION_STATE_GROUPS);
    const char *key = wire_state_key(payload);
    bool global = text_equal(key, GLOBAL_STATE_KEY);
    json_t *state = json_object_get(payload, "data");

    if (!key || !state || json_array_size(reading->group) > LARGEST_GROUP)
        return error_set(error, ERROR_TRANSIENT, "bad_message",
                         "a state has no stream or no data, or its group has no end");
    if (!global && ((!groups && !catalog_find(reading->request->catalog, key)) ||
                    (!json_is_null(state) && !is_resumable(reading, state))))
        return true;
    /* A global state, or a group, may stand for any stream. */
    if (stream_health_holds_back(reading->health, global || groups ? NULL : key))
        return true;
    json_array_append_new(reading->group, json_pack("[s O]", key, state));
    if (!groups || !json_flag_or(payload, "with_next", false))
        flush_group(reading);
    return true;
}

/* A record that cannot be taken fails only its stream, which is read again from its last state. */
static bool take_row(struct reading *reading, const struct message *message, struct error *error)
{
    if (row_parser_add(&reading->parser, message, error))
        return true;

    AUTO_FREE char *stream = slice_text(slice_get(message->payload, "stream"));

    if (!stream)
        return false;
    invocation_prefix_error(reading->invocation, error);
    stream_health_refuse_record(reading->health, stream, error);
    return true;
}

static void answer_query(const struct reading *reading, const json_t *payload)
{
    struct stale_query query;
    json_t *rows = wire_read_query(payload, reading->request->catalog, &query)
                       ? record_queue_stale_rows(reading->request->queue, &query)
                       : json_array();

    wire_add_message(&reading->invocation->child->unsent, "stale_rows",
                     json_pack("{so}", "rows", rows));
}

static bool take_message(struct reading *reading, const struct message *message,
                         struct error *error)
{
    bool is_state = message_is(message, "source_state");
    bool is_query = message_is(message, "stale_query") &&
                    wire_has_addition(reading->program->spec, ADDITION_STALE_ROWS);

    if (message_is_row(message))
        return take_row(reading, message, error);
    if (!is_state && !is_query && !message_is(message, "stream_status"))
        return true;

    AUTO_JSON json_t *payload = message_payload(message, error);

    if (!payload || is_state)
        return payload && take_state(reading, payload, error);
    if (is_query)
        answer_query(reading, payload);
    else
        stream_health_take_status(reading->health, payload);
    return true;
}

static bool take_messages(struct reading *reading, bool *has_more, struct error *error)
{
    struct record_queue *queue = reading->request->queue;
    double last_work = clock_monotonic();
    enum invocation_event event;
    struct message message;

    while ((event = invocation_next(reading->invocation, &message, error)) < INVOCATION_DONE) {
        bool is_work = event == INVOCATION_MESSAGE &&
                       (message_is_row(&message) || message_is(&message, "source_state"));
        /* A program that is about to exit has no more work, even at the limit. */
        bool goes_on = is_work || (event == INVOCATION_QUIET &&
                                   (record_queue_is_cut(queue) || record_queue_states_left(queue) ||
                                    clock_monotonic() - last_work > 1));

        if (goes_on && record_queue_is_stopping(queue)) {
            invocation_interrupt(reading->invocation);
            *has_more = true;
            return true;
        }
        if (event == INVOCATION_MESSAGE && !take_message(reading, &message, error))
            return invocation_prefix_error(reading->invocation, error);
        if (is_work)
            last_work = clock_monotonic();
    }
    return event == INVOCATION_DONE;
}

/* `began` is when the read started if it ran to its end, and otherwise 0. */
static void report(struct stream_health *health, int64_t began)
{
    bool is_whole = began && !json_object_size(health->failed);

    if (began)
        stream_health_save_status(health, began);
    record_queue_message(health->request->queue, "report",
                         json_pack("{sb sf ss* so*}", "loaded", began || health->has_ended_a_read,
                                   "next_run_in", polling_interval(health->request),
                                   "synced_through", is_whole ? time_format(began).text : NULL,
                                   "streams",
                                   began ? stream_health_end_read(health, began) : NULL));
}

/* The events that have been pushed so far. */
struct pushed_events {
    struct buffer lines;
    int64_t count;
    int64_t sequence; /* of the last one, if it is to be acknowledged; or 0 */
};

static struct pushed_events take_events(struct record_queue *queue)
{
    struct pushed_events events = {0};
    struct input input;

    while (record_queue_take_input(queue, &input)) {
        if (input.size && scan_minify(input.text, &input.size)) {
            buffer_printf(&events.lines, "%s\n", input.text);
            events.count++;
        }
        events.sequence = input.sequence ? input.sequence : events.sequence;
        free(input.text);
    }
    return events;
}

/* Exit status 0 says nothing of events that the program has left in its pipe. */
static bool check_events_were_read(const struct reading *reading, struct error *error)
{
    if (!child_has_unread_input(reading->invocation->child))
        return true;
    error_set(error, ERROR_TRANSIENT, "events_unread",
              "it exited without reading the events on its standard input");
    error_hint(error, "do not send live events to a program that cannot read them");
    return invocation_prefix_error(reading->invocation, error);
}

/* A program that is given `events` may do nothing else, so that read proves no `synced_through`. */
static bool read_once(struct stream_health *health, json_t *checkpoint,
                      const struct pushed_events *events, bool *has_more, struct error *error)
{
    const struct source_request *request = health->request;
    struct program *program = program_of(request->self);
    AUTO_JSON json_t *catalog = program_catalog(program, request->catalog);
    AUTO_JSON json_t *state = json_object_size(checkpoint) ? state_for_program(checkpoint) : NULL;
    AUTO_JSON json_t *group = json_array();
    int64_t began = clock_wall_ms() / 1000;

    if (events)
        json_object_set_new(catalog, EVENT_COUNT_KEY, json_integer(events->count));

    struct reading reading = {
        .request = request,
        .program = program,
        .invocation = invocation_start(program, "read", catalog, state, error),
        .parser = {.queue = request->queue,
                   .catalog = request->catalog,
                   .account_id = json_text_or(request->config, "account_id", ""),
                   .loaded = health->loaded},
        .health = health,
        .checkpoint = checkpoint,
        .group = group,
    };

    stream_health_begin_read(health);
    if (reading.invocation) {
        struct child *child = reading.invocation->child;

        buffer_add_text(&child->unsent, events ? buffer_text(&events->lines) : "");
        child->checks_input = events != NULL;
        child->input_ends = !wire_has_addition(program->spec, ADDITION_STALE_ROWS);
    }

    bool done = reading.invocation && take_messages(&reading, has_more, error) &&
                (!events || *has_more || check_events_were_read(&reading, error));

    invocation_free(reading.invocation);
    row_parser_release(&reading.parser);
    if (done && !events)
        report(health, *has_more ? 0 : began);
    return done;
}

static bool apply_events(struct stream_health *health, json_t *checkpoint, bool *has_more,
                         struct error *error)
{
    const struct source_request *request = health->request;
    struct pushed_events events = take_events(request->queue);
    bool done = !events.count || read_once(health, checkpoint, &events, has_more, error);
    const char *failed =
        events.count ? json_object_iter_key(json_object_iter(health->failed)) : NULL;

    buffer_free(&events.lines);
    if (!done || *has_more || !events.sequence)
        return done;
    if (failed)
        return error_set(error, ERROR_TRANSIENT, "events_failed",
                         "source-%s read: the stream \"%s\" failed while it was given events",
                         request->self->type, failed);
    record_queue_message(request->queue, "ack",
                         json_pack("{sI}", "sequence", (json_int_t)events.sequence));
    return true;
}

/* Events that fail stay owed, and do not hold up the usual read. */
static bool apply_events_and_read(struct stream_health *health, json_t *checkpoint, bool *has_more,
                                  struct error *error)
{
    bool applied = apply_events(health, checkpoint, has_more, error);

    if (*has_more || health->request->options->inputs)
        return applied;
    return read_once(health, checkpoint, NULL, has_more, error) && applied;
}

static bool read_program(const struct source_request *request, json_t *checkpoint, bool *has_more,
                         struct error *error)
{
    struct stream_health health;
    bool ok;

    stream_health_init(&health, request, checkpoint);
    *has_more = false;
    if (!json_object_size(checkpoint))
        report(&health, 0);
    /* A run that is started for events is handed them a moment later. */
    polling_await_input(request, request->options->linger);
    do
        ok = apply_events_and_read(&health, checkpoint, has_more, error);
    while (ok && request->options->follow && !*has_more && polling_await(request));
    stream_health_release(&health);
    return ok;
}

/* A port in a program's config is for the program to listen on, and an endpoint is its to make. */
static bool plan_webhooks(const json_t *config, bool has_address, struct webhook_plan *plan,
                          struct error *error)
{
    (void)config;
    (void)has_address;
    (void)error;
    *plan = (struct webhook_plan){0};
    return true;
}

const struct source program_source = {
    .plan_webhooks = plan_webhooks,
    .account_key = "account_id",
    .poll_interval_key = "poll_interval",
    .discover = discover,
    .identify = identify,
    .teardown = teardown,
    .read = read_program,
};
