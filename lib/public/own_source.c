/* A source of the program's own. It is read one stream at a time, each with its own checkpoint. */
#include "common/json.h"
#include "engine/polling.h"
#include "engine/row_parser.h"
#include "engine/schema.h"
#include "public/own_connector.h"

#include <string.h>

struct own_source {
    struct source source;
    struct syncd *handle;
    json_t *catalog;
    enum syncd_status (*read)(void *context, struct syncd_call *call, const char *stream,
                              const char *checkpoint);
    void *context;
};

/* One pass over the streams. */
struct reading {
    const struct own_source *own;
    const struct source_request *request;
    struct row_parser parser;
    json_t *checkpoint;
    json_t *loaded;             /* by stream: it had a state when the run began, or has been read */
    json_t *through, *statuses; /* by stream, for the report and for the destination */
    int64_t began;

    const char *stream;
    bool was_told_to_stop;
};

static const char streams_schema[] =
    "{\"type\": \"array\", \"minItems\": 1, \"items\": {\"type\": \"object\","
    " \"required\": [\"name\"], \"additionalProperties\": false, \"properties\": {"
    "  \"name\": {\"type\": \"string\", \"pattern\": \"^[A-Za-z][A-Za-z0-9_]*$\","
    "   \"x-expected\": \"a letter, and then letters, digits or _\"},"
    "  \"json_schema\": {\"type\": \"object\"},"
    "  \"primary_key\": {\"type\": \"array\", \"minItems\": 1, \"items\": {\"type\": \"array\","
    "   \"minItems\": 1, \"items\": {\"type\": \"string\"}}}}}}";

static json_t *catalog_from(const char *text, struct error *error)
{
    AUTO_JSON json_t *schema = json_loads(streams_schema, 0, NULL);
    AUTO_JSON json_t *streams = json_parse(text, strlen(text), "streams", error);
    json_t *stream;
    size_t i;

    if (!streams || !schema_check(schema, streams, "streams", error))
        return NULL;
    json_array_foreach (streams, i, stream) {
        if (json_find_named(streams, json_text(stream, "name")) != stream) {
            error_invalid(error, "streams", "two are named \"%s\"", json_text(stream, "name"));
            return NULL;
        }
        json_object_update_missing_new(stream, json_pack("{s[[s]]}", "primary_key", "id"));
    }
    return json_pack("{sO}", "streams", streams);
}

static json_t *discover(const struct connector *self, const json_t *config, struct error *error)
{
    (void)config;
    (void)error;
    return json_incref(((const struct own_source *)self)->catalog);
}

static enum syncd_status go_on_unless(struct reading *reading, bool must_stop)
{
    reading->was_told_to_stop |= must_stop;
    return must_stop ? SYNCD_STOPPED : SYNCD_OK;
}

/* A stop waits for the next checkpoint, so that the records since the last are not sent again. */
static enum syncd_status send_row(struct syncd_call *call, const char *text, bool is_deleted)
{
    struct reading *reading = call->reading;
    AUTO_FREE char *data = xstrdup(text ?: "");
    size_t size = strlen(data);
    struct error problem;

    if (!reading)
        return own_call_refuse_use(call, "syncd_put and syncd_delete are only for read");
    if (!scan_minify(data, &size))
        return own_call_refuse_use(call, "a record is not valid JSON in UTF-8");

    AUTO_FREE char *payload = xasprintf("{\"stream\":\"%s\",\"recordDeleted\":%s,\"data\":%s}",
                                        reading->stream, is_deleted ? "true" : "false", data);
    struct message message = {"record", {payload, strlen(payload)}};

    if (!row_parser_add(&reading->parser, &message, &problem))
        return own_call_refuse(call, &problem);
    return go_on_unless(reading, record_queue_is_cut(call->queue));
}

enum syncd_status syncd_put(struct syncd_call *call, const char *record)
{
    return send_row(call, record, false);
}

enum syncd_status syncd_delete(struct syncd_call *call, const char *key)
{
    return send_row(call, key, true);
}

static enum syncd_status send_checkpoint(struct syncd_call *call, const char *checkpoint)
{
    struct reading *reading = call->reading;
    json_t *state = json_pack("{ss}", "checkpoint", checkpoint);

    json_object_set_new(reading->checkpoint, reading->stream, json_deep_copy(state));
    record_queue_state(call->queue, reading->stream, state, false);
    return go_on_unless(reading, syncd_is_stopping(call));
}

static void send_status(const struct reading *reading, const char *status, const char *problem)
{
    record_queue_message(
        reading->request->queue, "stream_status",
        json_pack("{ss ss ss*}", "stream", reading->stream, "status", status, "error", problem));
}

/* Fails only for a transient error or a stop. Any other failure is that of the stream alone. */
static bool read_stream(struct reading *reading, struct error *error)
{
    const struct own_source *own = reading->own;
    const char *stream = reading->stream;
    AUTO_FREE char *last =
        xstrdup(json_text(json_object_get(reading->checkpoint, stream), "checkpoint"));
    struct syncd_call call = {.handle = own->handle,
                              .config = reading->request->config,
                              .queue = reading->request->queue,
                              .reading = reading,
                              .take_checkpoint = send_checkpoint};

    if (syncd_is_stopping(&call))
        return own_call_end(&call, SYNCD_STOPPED, error);
    if (!json_object_get(reading->loaded, stream))
        send_status(reading, "start", NULL);

    enum syncd_status status = own->read(own->context, &call, stream, last);

    /* A function that breaks out of its loop and returns SYNCD_OK has not caught up. */
    if (status == SYNCD_OK && reading->was_told_to_stop)
        status = SYNCD_STOPPED;
    if (own_call_end(&call, status, error)) {
        send_status(reading, "complete", NULL);
        json_object_set_new(reading->loaded, stream, json_true());
        json_object_set_new(reading->through, stream,
                            json_pack("{ss}", "synced_through", time_format(reading->began).text));
        stream_status_put(reading->statuses, stream,
                          (struct stream_status){STREAM_READY, reading->began, 0});
        return true;
    }
    if (error->kind == ERROR_TRANSIENT)
        return error_prefix(error, "source %s: stream \"%s\"", own->source.connector.type, stream);
    /* A follower goes on, so its caller would otherwise learn of this only when it ends. */
    if (reading->request->options->follow)
        sink_log(reading->request->sink, LOG_WARN, "stream \"%s\": %s", stream, error->message);
    send_status(reading, "error", error->message);
    stream_status_put(reading->statuses, stream, (struct stream_status){STREAM_ERROR, 0, 0});
    return true;
}

static void report(const struct reading *reading)
{
    const struct source_request *request = reading->request;
    bool is_whole = json_object_size(reading->through) == request->catalog->count;

    record_queue_status(request->queue, reading->parser.account_id,
                        json_deep_copy(reading->statuses), false);
    record_queue_message(request->queue, "report",
                         json_pack("{sb sf ss* so}", "loaded", is_whole, "next_run_in",
                                   polling_interval(request), "synced_through",
                                   is_whole ? time_format(reading->began).text : NULL, "streams",
                                   json_deep_copy(reading->through)));
}

static bool read_streams(const struct source_request *request, json_t *checkpoint, json_t *loaded,
                         struct error *error)
{
    const struct own_source *own = (const struct own_source *)request->self;
    AUTO_JSON json_t *through = json_object(), *statuses = json_object();
    struct reading reading = {
        .own = own,
        .request = request,
        .parser = {.queue = request->queue,
                   .catalog = request->catalog,
                   .account_id = json_text_or(request->config, own->source.account_key, ""),
                   .loaded = loaded},
        .checkpoint = checkpoint,
        .loaded = loaded,
        .through = through,
        .statuses = statuses,
        .began = clock_wall_ms() / 1000,
    };
    bool is_read = true;

    for (size_t i = 0; is_read && i < request->catalog->count; i++) {
        reading.stream = request->catalog->streams[i].name;
        is_read = read_stream(&reading, error);
    }
    if (is_read)
        report(&reading);
    row_parser_release(&reading.parser);
    return is_read;
}

/* The program's function is not told of a range, so it would send rows from outside it. */
static bool check_no_range(const struct catalog *catalog, struct error *error)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (json_object_get(catalog->streams[i].entry, "time_range"))
            return error_invalid(error, "streams",
                                 "\"%s\" has a time_range, and this source takes none",
                                 catalog->streams[i].name);
    return true;
}

static bool read_source(const struct source_request *request, json_t *checkpoint, bool *has_more,
                        struct error *error)
{
    AUTO_JSON json_t *loaded = json_copy(checkpoint);
    bool is_read;

    if (!check_no_range(request->catalog, error))
        return false;
    do
        is_read = read_streams(request, checkpoint, loaded, error);
    while (is_read && request->options->follow && polling_await(request));
    *has_more = !is_read && text_equal(error->code, "interrupted");
    return is_read || *has_more;
}

static bool add_source(struct syncd *handle, void *argument)
{
    const struct addition *addition = argument;
    const struct syncd_source *given = addition->functions;
    const struct source *program = handle->registry.program_source;
    struct source source = {.account_key = program->account_key,
                            .poll_interval_key = program->poll_interval_key,
                            .discover = discover,
                            .read = read_source};
    size_t place;

    if (!own_connector_check_version(handle, given->version))
        return false;
    if (!given->streams || !given->read)
        return error_usage(&handle->error, "a source needs streams and read");
    if (!own_connector_init(&source.connector, handle, SIDE_SOURCE, given->type,
                            given->config_schema, &place))
        return false;

    json_t *catalog = arena_own(&handle->arena, catalog_from(given->streams, &handle->error));

    if (!catalog)
        return false;

    struct own_source *own = arena_allocate(&handle->arena, 1, sizeof *own);

    *own = (struct own_source){source, handle, catalog, given->read, addition->context};
    handle->sources[place] = &own->source;
    return true;
}

enum syncd_status syncd_add_source(struct syncd *handle, const struct syncd_source *source,
                                   void *context)
{
    return own_connector_add(handle, add_source, (struct addition){source, context});
}
