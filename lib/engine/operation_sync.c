/* The sync operation: the source reads on this thread while another writes. */
#include "engine/operations.h"

#include "common/clock.h"
#include "common/json.h"
#include "engine/wire.h"
#include "engine/writer.h"

#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>

enum { DEFAULT_BATCH_ROWS = 5000, STATES_PER_PAGE = 1000 };

static bool is_of_catalog(const struct catalog *catalog, const char *key)
{
    AUTO_FREE char *stream = xstrndup(key, strcspn(key, "."));

    return key[0] == '@' || catalog_find(catalog, key) || catalog_find(catalog, stream);
}

/* Whether the stream has lost its rows between two results of `read_losses`. */
static bool was_lost_between(const json_t *before, const json_t *now, const char *stream)
{
    const json_t *known = json_object_get(before, "losses");

    return now && known &&
           (json_differ_at(before, now, "id") ||
            json_differ_at(known, json_object_get(now, "losses"), stream));
}

/*
 * The destination has reset its own checkpoint for such a stream, but not one that a caller keeps.
 * Another run may have been the one to notice, so the caller's state has the losses that it knows.
 */
static bool is_of_lost_table(const struct operation_context *context, const struct writer *writer,
                             const json_t *losses, const char *key)
{
    AUTO_FREE char *stream = xstrndup(key, strcspn(key, "."));

    return (writer->destination->has_lost_rows &&
            writer->destination->has_lost_rows(writer->handle, stream)) ||
           (key[0] != '@' &&
            was_lost_between(json_object_get(context->request->state, "destination"), losses,
                             stream));
}

/*
 * The checkpoint from a state that was saved elsewhere, without the streams whose tables are empty.
 */
static json_t *handed_in_checkpoint(const struct operation_context *context, struct writer *writer,
                                    struct error *error)
{
    AUTO_JSON json_t *start = checkpoint_from_state(context->request->state);

    for (size_t i = 0; context->destination->stale_rows && i < context->catalog->count; i++) {
        struct stale_query any = {
            .stream = &context->catalog->streams[i],
            .account_id = operation_account_id(context),
            .before = clock_wall_ms() / 1000 + DAY,
            .after_id = "",
            .limit = 1,
        };
        AUTO_JSON json_t *rows = context->destination->stale_rows(writer->handle, &any, error);

        if (!rows)
            return NULL;
        if (!json_array_size(rows))
            json_object_del(start, any.stream->name);
    }
    return json_incref(start);
}

/* A run that replaces the checkpoint, or defers nothing, needs the deferred states too. */
static json_t *stored_checkpoint(const struct operation_context *context, struct writer *writer,
                                 struct error *error)
{
    const struct destination *destination = context->destination;
    AUTO_JSON json_t *stored = destination->read_checkpoint(writer->handle, error);
    bool has_more = stored && destination->read_states &&
                    (!writer->deferred_prefix || context->request->reset_state);
    AUTO_FREE char *after = xstrdup("");

    while (has_more) {
        struct state_query query = {.after_key = after, .limit = STATES_PER_PAGE};
        AUTO_JSON json_t *page = destination->read_states(writer->handle, &query, error);
        const char *key;
        json_t *state;

        if (!page)
            return NULL;
        json_object_foreach (page, key, state) {
            json_object_set(stored, key, state);
            free(after);
            after = xstrdup(key);
        }
        has_more = json_object_size(page) == STATES_PER_PAGE;
    }
    return json_incref(stored);
}

/*
 * The checkpoint that the run starts from. Any difference from the destination's is written first:
 * a stream that is deselected for a while must lose its state, or it would miss that time's events.
 */
static json_t *starting_checkpoint(const struct operation_context *context, struct writer *writer,
                                   struct error *error)
{
    const struct destination *destination = context->destination;
    AUTO_JSON json_t *stored =
        writer->keeps_checkpoint ? stored_checkpoint(context, writer, error) : NULL;
    AUTO_JSON json_t *changes = json_object();
    AUTO_JSON json_t *start = NULL;
    const char *key;
    json_t *state;
    void *next;

    if (writer->keeps_checkpoint && !stored)
        return NULL;

    bool is_handed_in = !json_object_size(stored) &&
                        json_is_true(json_object_get(context->request->state, "handed_in"));

    if (writer->comparer && stored && !is_handed_in && !context->request->trust_state)
        record_queue_allow_walks(context->queue);
    if (context->request->reset_state)
        start = json_object();
    else if (is_handed_in)
        start = handed_in_checkpoint(context, writer, error);
    else if (stored && !context->request->trust_state)
        start = json_copy(stored);
    else
        start = checkpoint_from_state(context->request->state);
    if (!start)
        return NULL;

    json_t *losses =
        !stored && destination->read_losses ? destination->read_losses(writer->handle) : NULL;

    run_progress_set_destination_state(context->run_progress, losses);
    json_object_foreach_safe (start, next, key, state) {
        if (!is_of_catalog(context->catalog, key) || is_of_lost_table(context, writer, losses, key))
            json_object_del(start, key);
        else if (stored && !json_equal(state, json_object_get(stored, key)))
            json_object_set(changes, key, state);
    }
    json_object_foreach (stored, key, state)
        if (!json_object_get(start, key))
            json_object_set_new(changes, key, json_null());
    if (json_object_size(changes) &&
        !destination->write(writer->handle, &(struct batch){.checkpoint = changes}, error))
        return NULL;
    return json_incref(start);
}

/* Shares the rate limit among runs, through their destination. */
struct destination_reserver {
    const struct destination *destination;
    void *handle;
    const struct sink *sink;
};

/*
 * On failure the run keeps to its own rate limit. If the destination is down, the next write fails.
 */
static double reserve_in_destination(void *context, uint64_t key, double seconds)
{
    struct destination_reserver *reserver = context;
    struct error error;
    double wait = 0;

    if (!reserver->handle ||
        reserver->destination->reserve(reserver->handle, key, seconds, &wait, &error))
        return wait;
    sink_log(reserver->sink, LOG_WARN, "the request budget is no longer shared: %s", error.message);
    reserver->destination->close(reserver->handle);
    reserver->handle = NULL;
    return 0;
}

/*
 * Whether the engine must drop finished streams and cap the time range, so that a series of bounded
 * runs ends. A source with state groups ends by itself, and needs every stream for its events.
 */
static bool needs_time_ceiling(const struct operation_context *context)
{
    const struct connector *source = &context->source->connector;
    AUTO_JSON json_t *spec = source->is_program ? json_loads(source->spec, 0, NULL) : NULL;

    return spec && !wire_has_addition(spec, ADDITION_STATE_GROUPS) && context->request->run_id &&
           !context->request->inputs && !context->request->scheduled && !context->request->follow;
}

bool operation_read_source(struct operation_context *context, json_t *checkpoint,
                           struct error *error)
{
    struct source_request request = operation_source_request(context);
    struct catalog catalog = *context->catalog;
    AUTO_JSON json_t *left = needs_time_ceiling(context)
                                 ? run_progress_catalog_left(context->run_progress, &catalog)
                                 : NULL;
    struct destination_request reserver_request = operation_destination_request(context);
    struct destination_reserver reserver = {context->destination, NULL, context->sink};
    bool reserves = context->request->shares_rate_limit && reserver.destination->open_reserver;

    if (left) {
        catalog.configured = left;
        request.catalog = &catalog;
    }
    if (reserves) {
        reserver.handle = reserver.destination->open_reserver(&reserver_request, error);
        if (!reserver.handle)
            return false;
        rate_limiter_set_reserver(context->limiter,
                                  &(struct reserver){reserve_in_destination, &reserver});
    }
    bool read = context->source->read(&request, checkpoint, &context->has_more, error);

    if (reserves)
        rate_limiter_set_reserver(context->limiter, NULL);
    if (reserver.handle)
        reserver.destination->close(reserver.handle);
    return read;
}

static void begin_progress(const struct operation_context *context, const struct writer *writer,
                           json_t *checkpoint)
{
    AUTO_JSON json_t *shown = json_object();
    const char *key;
    json_t *state;

    json_object_foreach (checkpoint, key, state)
        if (!writer_defers(writer, key))
            json_object_set(shown, key, state);
    run_progress_begin(context->run_progress, context->catalog, shown);
}

struct writer_start {
    struct writer *writer;
    locale_t locale;
};

/* A new thread has the process's locale, and the library gives a run another. */
static void *start_writer(void *argument)
{
    const struct writer_start *start = argument;

    uselocale(start->locale);
    return writer_main(start->writer);
}

bool operation_transfer(struct operation_context *context, struct writer *writer, producer *produce,
                        struct error *error)
{
    AUTO_JSON json_t *checkpoint = starting_checkpoint(context, writer, error);
    struct writer_start start = {writer, uselocale(NULL)};
    pthread_t thread;

    if (!checkpoint)
        return false;
    if (writer->deferred_prefix)
        record_queue_defer_states(context->queue);
    begin_progress(context, writer, checkpoint);
    errno = pthread_create(&thread, NULL, start_writer, &start);
    if (errno)
        return error_set(error, ERROR_TRANSIENT, "system", "cannot start a thread: %m");

    bool read = produce(context, checkpoint, error);

    context->has_more |= context->request->inputs && record_queue_has_input(context->queue);
    writer->has_source_failed = !read;
    record_queue_close(context->queue);
    pthread_join(thread, NULL);
    context->has_more |= writer_is_unfinished(writer);
    if (writer->failed)
        *error = writer->error;
    return read && !writer->failed;
}

static size_t batch_rows(const struct destination *destination, const json_t *config)
{
    const char *key = destination->batch_rows_key;

    return (size_t)(key ? json_int_or(config, key, DEFAULT_BATCH_ROWS) : DEFAULT_BATCH_ROWS);
}

/* Such a run may have no checkpoint, and would then report every stream as loading. */
static bool only_applies_events(const struct run_request *request)
{
    return request->operation == OPERATION_SYNC && request->inputs && request->no_state;
}

bool operation_fill_destination(struct operation_context *context, producer *produce,
                                struct error *error)
{
    const struct destination *destination = context->destination;
    struct destination_request request = operation_destination_request(context);
    struct writer writer = {
        .queue = context->queue,
        .run_progress = context->run_progress,
        .destination = destination,
        .handle = destination->open(&request, error),
        .batch_rows = batch_rows(destination, request.config),
        .keeps_checkpoint = destination->read_checkpoint && !context->request->no_state,
        .keeps_statuses = destination->dialect && !only_applies_events(context->request),
        .has_lane = context->lane != NULL,
        .is_scheduled = context->request->scheduled,
        .retries_now = !context->request->scheduled || context->request->retry_streams,
    };

    while (!writer.handle && operation_amend_request(context, &request, error))
        writer.handle = destination->open(&request, error);
    if (!writer.handle)
        return false;
    /* A caller whose state is trusted must be given all of it. */
    if (writer.keeps_checkpoint && destination->read_states && context->source &&
        !context->request->trust_state)
        writer.deferred_prefix = context->source->deferred_prefix;
    for (size_t i = 0; destination->was_emptied && i < context->catalog->count; i++) {
        struct stream *stream = &context->catalog->streams[i];

        stream->was_emptied = destination->was_emptied(writer.handle, stream->name);
        stream->began_empty =
            destination->began_empty && destination->began_empty(writer.handle, stream->name);
    }

    const struct relist_request *relist = &context->request->relist;
    struct comparer comparer = {destination,     writer.handle,  context->catalog,
                                context->source, context->queue, relist->repairs};

    writer.comparer = destination->read_rows ? &comparer : NULL;

    bool done = relist->compares && !writer.comparer
                    ? error_invalid(error, "destination",
                                    "%s cannot be read back, and so cannot be verified",
                                    destination->connector.type)
                    : operation_transfer(context, &writer, produce, error);

    done = done && (!destination->finish || destination->finish(writer.handle, error));
    destination->close(writer.handle);
    return done;
}

bool operation_sync(struct operation_context *context, struct error *error)
{
    return (context->request->scheduled || operation_identify(context, error)) &&
           operation_fill_destination(context, operation_read_source, error);
}
