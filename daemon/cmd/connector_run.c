#include "cmd/connector_run.h"

#include "cmd/connector_catalog.h"
#include "cmd/connector_events.h"
#include "cmd/connector_states.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/run.h"
#include "engine/wire.h"

#include <stdio.h>

/* Seconds in which a `read` must get a first event, or else it lists before it takes any. */
static const double FIRST_EVENT_WAIT = 0.25;

/* Exits if the reader has gone, as any filter does. A run is safe to cut off. */
static void print_text(const char *text)
{
    if (fputs(text, stdout) < 0 || fflush(stdout) != 0)
        _Exit(1);
}

void connector_print(const char *type, json_t *payload)
{
    AUTO_BUFFER struct buffer line = {0};

    wire_add_message(&line, type, payload);
    print_text(line.data);
}

/* What the engine at the other end cannot take as it is. */
struct adapter {
    bool shortens_catalog;
    struct connector_states *states; /* NULL if it has state groups */
    json_t *last_statuses;           /* by stream, as printed */
};

static bool is_last_status(const char *type, const json_t *payload)
{
    const char *status = json_text(payload, "status");

    return text_equal(type, "stream_status") && !text_equal(status, "start") &&
           !text_equal(status, "range_complete");
}

static void pass_on(void *context, const char *type, json_t *sent)
{
    const struct adapter *adapter = context;
    AUTO_JSON json_t *payload = sent;
    AUTO_BUFFER struct buffer out = {0};

    /* These are the engine's messages, and not a connector's. */
    if (text_equal(type, "progress") || text_equal(type, "ack"))
        return;
    if (text_equal(type, "stream_status"))
        json_object_set(adapter->last_statuses, json_text(payload, "stream"),
                        json_object_get(payload, "status"));
    if (adapter->states && is_last_status(type, payload))
        connector_states_end_stream(adapter->states, json_text(payload, "stream"), &out);
    if (text_equal(type, "lines") && adapter->states)
        connector_states_take_lines(adapter->states, json_string_value(payload), &out);
    else if (text_equal(type, "lines"))
        buffer_add_text(&out, json_string_value(payload));
    else if (text_equal(type, "catalog") && adapter->shortens_catalog)
        wire_add_message(&out, type, connector_catalog_shorten(payload));
    else
        wire_add_message(&out, type, json_incref(payload));
    print_text(buffer_text(&out));
}

/* Work that is still owed has no status of its own, and the other engine never sees the `eof`. */
static void report_failed_streams(struct adapter *adapter, const json_t *eof)
{
    const char *name;
    json_t *stream;

    json_object_foreach (json_at(eof, "run_progress.streams"), name, stream)
        if (text_equal(json_text(stream, "status"), "errored") &&
            !text_equal(json_text(adapter->last_statuses, name), "error"))
            pass_on(adapter, "stream_status",
                    json_pack("{ss ss ss ss*}", "stream", name, "status", "error", "error",
                              json_text_or(stream, "message", "failed"), "hint",
                              json_text(stream, "hint")));
}

/* Leaves the state at its end in the request. */
static bool run_once(const struct run_request *request, struct adapter *adapter,
                     struct rate_limiter *limiter, struct error *error)
{
    struct run *run = run_new(request, limiter, &(struct sink){pass_on, adapter});
    AUTO_BUFFER struct buffer out = {0};

    run_set_input(run, stdin);

    AUTO_JSON json_t *eof = run_execute(run);

    run_free(run);
    json_object_set(request->state, "source", json_at(eof, "ending_state.source"));
    if (adapter->states)
        connector_states_end_read(adapter->states, request->inputs, &out);
    print_text(buffer_text(&out));
    if (!json_object_get(eof, "error"))
        return true;
    report_failed_streams(adapter, eof);
    error_from_json(error, json_object_get(eof, "error"));
    /* The stream's own status message has reported that failure. */
    return text_equal(error->code, "stream_failed");
}

/* Applies the events on standard input until it ends, or lists if there are none. */
static bool read_or_take_events(struct run_request request, struct adapter *adapter,
                                struct rate_limiter *limiter, struct error *error)
{
    struct event_input input = {0};
    bool ok = true, has_events = false;

    for (bool is_first = true; ok; is_first = false) {
        double wait = is_first ? FIRST_EVENT_WAIT : has_events ? -1 : 0;
        AUTO_JSON json_t *events = event_input_take(&input, wait, error);

        ok = events != NULL;
        has_events = json_array_size(events) > 0;
        if (!ok || (!has_events && !is_first))
            break;
        request.inputs = has_events ? events : NULL;
        ok = run_once(&request, adapter, limiter, error);
        request.rewind_to = 0;
    }
    buffer_free(&input.partial);
    return ok;
}

static bool perform_read(struct run_request request, struct adapter *adapter,
                         struct rate_limiter *limiter, struct error *error)
{
    json_t *catalog = request.catalog;

    /* An engine leaves out the streams that have ended. No event may pass them by meanwhile. */
    if (!json_array_size(json_object_get(catalog, "streams")))
        return true;
    if (!wire_has_addition(catalog, ADDITION_STATE_GROUPS)) {
        adapter->states = connector_states_new(catalog, json_object_get(request.state, "source"));
        json_object_set_new(request.state, "source", connector_states_unpacked(adapter->states));
        request.rewind_to = connector_states_rewind_to(adapter->states);
        connector_catalog_add(catalog, ADDITION_STATE_GROUPS);
    }
    if (!wire_has_addition(catalog, ADDITION_STALE_ROWS))
        return read_or_take_events(request, adapter, limiter, error);
    if (!json_object_get(catalog, EVENT_COUNT_KEY))
        return run_once(&request, adapter, limiter, error);

    AUTO_JSON json_t *events =
        event_input_take_counted(json_int_or(catalog, EVENT_COUNT_KEY, 0), error);

    request.inputs = events;
    return events && run_once(&request, adapter, limiter, error);
}

int connector_run(const struct run_request *request)
{
    struct error error;
    struct rate_limiter *limiter = rate_limiter_new(&error);
    AUTO_JSON json_t *last_statuses = json_object();
    struct adapter adapter = {
        .shortens_catalog = !wire_has_addition(request->catalog, ADDITION_LARGE_CATALOG),
        .last_statuses = last_statuses,
    };

    if (!limiter)
        return error_report(&error);

    bool done = request->operation == OPERATION_READ
                    ? perform_read(*request, &adapter, limiter, &error)
                    : run_once(request, &adapter, limiter, &error);

    connector_states_free(adapter.states);
    rate_limiter_free(limiter);
    if (done)
        return 0;
    if (request->operation != OPERATION_CHECK)
        connector_print("connection_status",
                        json_pack("{ss ss}", "status", "failed", "message", error.message));
    return error_report(&error);
}
