/*
 * A program as a destination. An echoed state proves only that its own stream is committed, so each
 * batch ends with a state for every stream in it, and counts as written once all have come back.
 * The source's states, global ones too, are stored after that and never depend on the program.
 */
#include "common/json.h"
#include "common/text.h"
#include "connectors/exec/invocation.h"

/* Seconds without an echo after which a program is taken to commit only at the end of its input. */
static const double ECHO_TIMEOUT = 3;

struct writing {
    struct program *program;
    const struct catalog *catalog;
    struct invocation *invocation; /* NULL until there is something to write */
    json_int_t batch_number;
    json_t *unechoed; /* by stream */
    json_t *answer;   /* to the last query; false while it is awaited */
    bool commits_at_end;
};

static bool setup(const struct destination_request *request, struct error *error)
{
    return invoke_optional(program_of(request->self), "setup", request->catalog, error);
}

static bool drop_data(const struct destination_request *request, struct error *error)
{
    struct program *program = program_of(request->self);
    struct error warning;

    if (!invoke_optional(program, "teardown", NULL, error))
        return false;
    if (!program->lacks_teardown)
        return true;
    error_set(&warning, ERROR_BLOCKED, "rows_left",
              "the rows were not deleted, since destination-%s has no teardown command",
              request->self->type);
    error_hint(&warning, "to remove them, delete them by hand");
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

    invocation_free(writing->invocation);
    json_decref(writing->unechoed);
    json_decref(writing->answer);
    free(writing);
}

/*
 * The buffer for the program's input. Starts the program if need be, and returns NULL on failure.
 */
static struct buffer *input_of(struct writing *writing, struct error *error)
{
    if (!writing->invocation) {
        AUTO_JSON json_t *catalog = program_catalog(writing->program, writing->catalog);

        writing->invocation = invocation_start(writing->program, "write", catalog, NULL, error);
    }
    return writing->invocation ? &writing->invocation->child->unsent : NULL;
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
        writing->invocation->idle_seconds = 0;
}

static bool awaits_reply(const struct writing *writing)
{
    return json_object_size(writing->unechoed) || json_is_false(writing->answer);
}

/* Waits for all outstanding echoes and answers and, if input has ended, for the program's exit. */
static bool await_replies(struct writing *writing, struct error *error)
{
    struct invocation *invocation = writing->invocation;
    enum invocation_event event = INVOCATION_QUIET;
    struct message message;

    invocation->idle_seconds = 0;
    while (event < INVOCATION_DONE && (awaits_reply(writing) || invocation->child->input_ends)) {
        if (record_queue_is_cut(writing->program->run.queue) &&
            invocation->idle_seconds > ECHO_TIMEOUT)
            return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
        writing->commits_at_end |=
            invocation->idle_seconds > ECHO_TIMEOUT && !invocation->child->unsent.size;
        invocation->child->input_ends |= writing->commits_at_end;
        event = invocation_next(invocation, &message, error);
        if (event == INVOCATION_MESSAGE)
            take_echo(writing, &message);
    }
    if (event != INVOCATION_DONE)
        return event != INVOCATION_FAILED;
    if (awaits_reply(writing)) {
        error_set(error, ERROR_TRANSIENT, "connector_failed", "it exited without echoing a state");
        error_hint(error,
                   "a destination must print each state after it commits the records before it");
        return invocation_prefix_error(invocation, error);
    }
    invocation_free(invocation);
    writing->invocation = NULL;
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
    return await_replies(writing, error);
}

static bool finish(void *handle, struct error *error)
{
    struct writing *writing = handle;

    if (!writing->invocation)
        return true;
    writing->invocation->child->input_ends = true;
    return await_replies(writing, error);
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
    return await_replies(writing, error) ? wire_read_rows(writing->answer) : NULL;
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
