/*
 * A program as a destination. An echoed state proves only that its own stream is committed, so each
 * batch ends with a state for every stream in it, and counts as written once all have come back.
 * The source's states, global ones too, are stored after that and never depend on the program.
 */
#include "common/json.h"
#include "common/text.h"
#include "connectors/exec/exchange.h"

/* Seconds without an echo after which a program is taken to commit only at the end of its input. */
static const double ECHO_PATIENCE = 3;

struct writing {
    struct program *program;
    const struct catalog *catalog;
    struct exchange *exchange; /* NULL until there is something to write */
    json_int_t batch_number;
    json_t *unechoed; /* by stream */
    json_t *answer;   /* to the last query; false while it is awaited */
    bool commits_at_end;
};

static bool setup(const struct destination_request *request, struct error *error)
{
    return exchange_tell(program_of(request->self), "setup", request->catalog, error);
}

static bool drop_data(const struct destination_request *request, struct error *error)
{
    struct program *program = program_of(request->self);
    struct error warning;

    if (!exchange_tell(program, "teardown", NULL, error))
        return false;
    if (!program->lacks_teardown)
        return true;
    error_set(&warning, ERROR_BLOCKED, "rows_left",
              "the rows were not deleted, since destination-%s has no teardown command",
              request->self->type);
    error_hint(&warning, "if they are to go, delete them by hand");
    sink_warn(request->sink, &warning);
    return true;
}

/* A program's teardown may drop all that it holds. */
static bool teardown(const struct destination_request *request, struct error *error)
{
    if (request->drop_data)
        return drop_data(request, error);
    sink_log(request->sink, LOG_INFO,
             "destination-%s: its teardown is not run, since it may drop the data; deleting a "
             "stored pipeline with drop_data runs it",
             request->self->type);
    return true;
}

static void warn_of_no_checkpoint(const struct program *program)
{
    const struct run_request *options = program->run.options;

    if ((options->operation == OPERATION_SYNC) && !options->state && !options->no_state)
        sink_log(program->run.sink, LOG_WARN,
                 "destination-%s keeps no checkpoint and none was given, so this run loads "
                 "everything and misses what was deleted since an earlier one; use the daemon, or "
                 "hand the ending_state to the next run",
                 program->connector.type);
}

static void *open_program(const struct destination_request *request, struct error *error)
{
    struct program *program = program_of(request->self);

    if (!program->run.options->scheduled) {
        if (!setup(request, error))
            return NULL;
        warn_of_no_checkpoint(program);
    }

    struct writing *writing = xmalloc(sizeof *writing);

    *writing = (struct writing){
        .program = program, .catalog = request->catalog, .unechoed = json_object()};
    return writing;
}

static void close_program(void *handle)
{
    struct writing *writing = handle;

    exchange_free(writing->exchange);
    json_decref(writing->unechoed);
    json_decref(writing->answer);
    free(writing);
}

/* Where its input goes; NULL if it cannot be started. */
static struct buffer *input_of(struct writing *writing, struct error *error)
{
    if (!writing->exchange) {
        AUTO_JSON json_t *catalog = program_catalog(writing->program, writing->catalog);

        writing->exchange = exchange_start(writing->program, "write", catalog, NULL, error);
    }
    return writing->exchange ? &writing->exchange->child->unsent : NULL;
}

static void take_echo(struct writing *writing, const struct message *message)
{
    struct error ignored;

    if (message_is(message, "stale_rows") && json_is_false(writing->answer))
        writing->answer = message_payload(message, &ignored);
    if (!message_is(message, "source_state"))
        return;

    AUTO_FREE char *stream = slice_text(slice_get(message->payload, "stream"));
    struct slice number = slice_get(slice_get(message->payload, "data"), "batch");

    if (stream && slice_int_or(number, 0) == writing->batch_number &&
        json_object_del(writing->unechoed, stream) == 0)
        writing->exchange->silence = 0;
}

static bool is_owed(const struct writing *writing)
{
    return json_object_size(writing->unechoed) || json_is_false(writing->answer);
}

/* Waits for all that it owes and, if its input has ended, for its exit. */
static bool settle(struct writing *writing, struct error *error)
{
    struct exchange *exchange = writing->exchange;
    enum exchange_event event = EXCHANGE_QUIET;
    struct message message;

    exchange->silence = 0;
    while (event < EXCHANGE_DONE && (is_owed(writing) || exchange->child->input_ends)) {
        if (record_queue_is_cut(writing->program->run.queue) && exchange->silence > ECHO_PATIENCE)
            return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
        writing->commits_at_end |=
            exchange->silence > ECHO_PATIENCE && !exchange->child->unsent.size;
        exchange->child->input_ends |= writing->commits_at_end;
        event = exchange_next(exchange, &message, error);
        if (event == EXCHANGE_MESSAGE)
            take_echo(writing, &message);
    }
    if (event != EXCHANGE_DONE)
        return event != EXCHANGE_FAILED;
    if (is_owed(writing)) {
        error_set(error, ERROR_TRANSIENT, "connector_failed", "it exited without echoing a state");
        error_hint(error, "a destination must print each state, once all before it is committed");
        return exchange_blame(exchange, error);
    }
    exchange_free(exchange);
    writing->exchange = NULL;
    return true;
}

static bool write_batch(void *handle, const struct batch *batch, struct error *error)
{
    struct writing *writing = handle;
    bool sets = wire_has_addition(writing->program->spec, ADDITION_CHILD_SETS);
    struct buffer *input = input_of(writing, error);
    AUTO_JSON json_t *marker = json_pack("{sI}", "batch", ++writing->batch_number);

    if (!input)
        return false;
    for (size_t s = 0; s < batch->stream_count; s++) {
        const struct batch_stream *part = &batch->streams[s];

        for (size_t i = 0; i < part->record_count; i++)
            wire_add_record(input, part->records[i], sets);
        for (size_t i = 0; i < part->delete_count; i++)
            wire_add_record(input, part->deletes[i], sets);
        for (size_t i = 0; sets && i < part->set_count; i++)
            wire_add_child_set(input, part->sets[i]);
        wire_add_state(input, part->stream->name, marker, false);
        json_object_set(writing->unechoed, part->stream->name, json_true());
    }
    return settle(writing, error);
}

static bool finish(void *handle, struct error *error)
{
    struct writing *writing = handle;

    if (!writing->exchange)
        return true;
    writing->exchange->child->input_ends = true;
    return settle(writing, error);
}

static json_t *stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    struct writing *writing = handle;
    struct buffer *input = input_of(writing, error);

    if (!input)
        return NULL;
    json_decref(writing->answer);
    writing->answer = json_false();
    wire_add_query(input, query);
    return settle(writing, error) ? wire_read_rows(writing->answer) : NULL;
}

const struct destination program_destination = {
    .batch_rows_key = "batch_size",
    .setup = setup,
    .teardown = teardown,
    .open = open_program,
    .close = close_program,
    .write = write_batch,
    .finish = finish,
    .stale_rows = stale_rows,
};
