/* The read and write operations: syncs in which the caller stands in for one connector. */
#include "engine/operations.h"

#include "common/json.h"
#include "engine/row_parser.h"
#include "engine/unwritten.h"
#include "engine/writer.h"

#include <string.h>

enum { LINES_BYTES = 64 << 10, READ_BATCH_ROWS = 500 };

static void send_lines(const struct sink *sink, struct buffer *lines, size_t from_size)
{
    if (lines->size < from_size)
        return;
    sink->send(sink->context, "lines", json_stringn_nocheck(lines->data, lines->size));
    buffer_truncate(lines, 0);
}

struct printing {
    struct operation_context *context;
    json_t *unwritten; /* by stream: {"state", "keys"}; NULL if the caller has state groups */
};

/* Repeats the stream's state if the caller could else get the record's key twice in one batch. */
static void part_repeats(const struct printing *printing, const struct record *record,
                         struct buffer *lines)
{
    const char *stream = record->stream->name;
    json_t *state = run_progress_stream_state(printing->context->run_progress, stream);

    /* A program may not expect a state that it has never made. */
    if (!printing->unwritten || (!state && printing->context->source->connector.is_program))
        return;

    json_t *since = json_child(printing->unwritten, stream);

    if (json_object_get(since, "state") != state) {
        json_object_clear(since);
        json_object_set(since, "state", state);
    }
    while (!unwritten_add(json_child(since, "keys"), record->account_id, record->id)) {
        AUTO_JSON json_t *repeated = state ? json_incref(state) : json_object();

        wire_add_state(lines, stream, repeated, false);
        json_object_del(since, "keys");
    }
}

static bool print_batch(void *handle, const struct batch *batch, struct error *error)
{
    const struct printing *printing = handle;
    const struct operation_context *context = printing->context;
    bool with_sets =
        context->request->child_sets || operation_has_addition(context, ADDITION_CHILD_SETS);
    size_t states_left = json_object_size(batch->checkpoint);
    AUTO_BUFFER struct buffer lines = {0};
    const char *key;
    json_t *state;

    (void)error;
    for (size_t s = 0; s < batch->stream_count; s++) {
        const struct batch_stream *part = &batch->streams[s];

        for (size_t i = 0; i < part->record_count; i++) {
            part_repeats(printing, part->records[i], &lines);
            wire_add_record(&lines, part->records[i], with_sets);
            send_lines(context->sink, &lines, LINES_BYTES);
        }
        for (size_t i = 0; i < part->delete_count; i++) {
            part_repeats(printing, part->deletes[i], &lines);
            wire_add_record(&lines, part->deletes[i], with_sets);
        }
        for (size_t i = 0; with_sets && i < part->set_count; i++)
            wire_add_child_set(&lines, part->sets[i]);
    }
    json_object_foreach ((json_t *)batch->checkpoint, key, state)
        wire_add_state(&lines, key, state, --states_left > 0);
    send_lines(context->sink, &lines, 1);
    return true;
}

/* The next line or input, which the caller frees. NULL at the end. */
static char *next_line(struct operation_context *context, size_t *size)
{
    struct input input = {0};
    size_t capacity = 0;

    if (!context->input) {
        record_queue_take_input(context->queue, &input);
        *size = input.size;
        return input.text;
    }
    ssize_t read = getline(&input.text, &capacity, context->input);

    *size = (size_t)read;
    if (read >= 0)
        return input.text;
    free(input.text);
    return NULL;
}

static json_t *given_checkpoint(void *handle, struct error *error)
{
    const struct printing *printing = handle;

    (void)error;
    return checkpoint_from_state(printing->context->request->state);
}

static json_t *ask_caller(void *handle, const struct stale_query *query, struct error *error)
{
    struct operation_context *context = ((struct printing *)handle)->context;
    AUTO_BUFFER struct buffer question = {0};
    struct message message;
    size_t size;

    if (!context->input || !operation_has_addition(context, ADDITION_STALE_ROWS))
        return json_array();
    wire_add_query(&question, query);
    send_lines(context->sink, &question, 1);
    while (true) {
        AUTO_FREE char *line = next_line(context, &size);

        if (!line) {
            error_set(error, ERROR_TRANSIENT, "bad_message", "a stale_query got no answer");
            return NULL;
        }
        if (message_parse(line, size, &message, error) && message_is(&message, "stale_rows")) {
            AUTO_JSON json_t *answer = message_payload(&message, error);

            return answer ? wire_read_rows(answer) : NULL;
        }
    }
}

bool operation_read(struct operation_context *context, struct error *error)
{
    static const struct destination printer = {
        .write = print_batch, .read_checkpoint = given_checkpoint, .stale_rows = ask_caller};
    AUTO_JSON json_t *unwritten =
        operation_has_addition(context, ADDITION_STATE_GROUPS) ? NULL : json_object();
    struct printing printing = {context, unwritten};
    struct writer writer = {
        .queue = context->queue,
        .run_progress = context->run_progress,
        .destination = &printer,
        .handle = &printing,
        .batch_rows = READ_BATCH_ROWS,
        /*
         * With state groups, print_batch sends each commit's states, and run_progress sends none.
         */
        .keeps_checkpoint = operation_has_addition(context, ADDITION_STATE_GROUPS),
    };

    context->destination = &printer;
    return operation_identify(context, error) &&
           operation_transfer(context, &writer, operation_read_source, error);
}

static bool enqueue_state(struct record_queue *queue, struct slice text, struct error *error)
{
    AUTO_JSON json_t *payload = json_parse(text.data, text.size, "the state", error);
    const char *key = wire_state_key(payload);

    if (!payload)
        return false;
    if (!key)
        return error_invalid(error, "stream", "is missing from a state");
    record_queue_state(queue, key, json_deep_copy(json_object_get(payload, "data")), false);
    return true;
}

static bool answer_query(struct operation_context *context, const struct message *message,
                         struct error *error)
{
    AUTO_JSON json_t *payload = message_payload(message, error);
    struct stale_query query;

    if (!wire_read_query(payload, context->catalog, &query))
        return error_invalid(error, "stale_query", "needs a stream of the catalog and a limit");
    record_queue_message(
        context->queue, "stale_rows",
        json_pack("{so}", "rows", record_queue_stale_rows(context->queue, &query)));
    return true;
}

/* Queues one line of input. A message that run_progress does not send itself is echoed as is. */
static bool enqueue_line(struct operation_context *context, struct row_parser *parser, char *line,
                         size_t size, struct error *error)
{
    struct message message;

    if (!message_parse(line, size, &message, error))
        return false;
    if (message_is(&message, "source_state"))
        return enqueue_state(context->queue, message.payload, error);
    if (message_is(&message, "stale_query") && operation_has_addition(context, ADDITION_STALE_ROWS))
        return answer_query(context, &message, error);
    /* The write operation sends its own eof and progress. */
    if (message_is(&message, "eof") || message_is(&message, "progress"))
        return true;
    if (message_is_row(&message) && !row_parser_add(parser, &message, error))
        return false;
    record_queue_message(context->queue, "lines", json_sprintf("%s\n", line));
    return true;
}

static bool read_lines(struct operation_context *context, json_t *checkpoint, struct error *error)
{
    AUTO_ROW_PARSER struct row_parser parser = {
        .queue = context->queue,
        .catalog = context->catalog,
        .account_id = operation_account_id(context),
        .refuses_other_streams = true,
    };

    (void)checkpoint;
    for (size_t number = 1, size;; number++) {
        if ((context->has_more = record_queue_is_stopping(context->queue)))
            return true;

        AUTO_FREE char *line = next_line(context, &size);

        if (!line)
            return !context->input || !ferror(context->input) ||
                   error_set(error, ERROR_TRANSIENT, "system", "cannot read the input: %m");
        if (strspn(line, " \t\r\n") == size)
            continue;
        if (!enqueue_line(context, &parser, line, size, error)) {
            error->kind = ERROR_INVALID;
            return error_prefix(error, "message %zu", number);
        }
    }
}

bool operation_write(struct operation_context *context, struct error *error)
{
    return operation_identify_once(context, error) &&
           operation_fill_destination(context, read_lines, error);
}
