#include "engine/run.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/operations.h"
#include "engine/wire.h"

#include <math.h>
#include <pthread.h>

struct run {
    const struct run_request *request;
    struct rate_limiter *limiter;
    struct sink callers_sink, sink;
    pthread_mutex_t sink_lock;
    FILE *input;
    struct record_queue *queue; /* NULL if it could not be made */
};

enum ends { ENDS_NONE = 0, ENDS_SOURCE = 1, ENDS_DESTINATION = 2, ENDS_BOTH = 3 };

static const struct operation_entry {
    bool (*perform)(struct operation_context *context, struct error *error);
    enum ends ends;
    bool takes_only, needs_catalog;
} operations[] = {
    [OPERATION_SPEC] = {operation_spec, .ends = ENDS_NONE},
    [OPERATION_DISCOVER] = {operation_discover, .ends = ENDS_SOURCE},
    [OPERATION_CHECK] = {operation_check, ENDS_BOTH, .takes_only = true, .needs_catalog = true},
    [OPERATION_DIAGNOSE] = {operation_diagnose, ENDS_SOURCE, .needs_catalog = true},
    [OPERATION_SETUP] = {operation_setup, ENDS_BOTH, .takes_only = true, .needs_catalog = true},
    [OPERATION_TEARDOWN] = {operation_teardown, ENDS_BOTH, .takes_only = true},
    [OPERATION_ERASE] = {operation_erase, ENDS_BOTH, .needs_catalog = true},
    [OPERATION_SYNC] = {operation_sync, ENDS_BOTH, .needs_catalog = true},
    [OPERATION_EXPORT] = {operation_export, ENDS_BOTH, .needs_catalog = true},
    [OPERATION_READ] = {operation_read, ENDS_SOURCE, .needs_catalog = true},
    [OPERATION_WRITE] = {operation_write, ENDS_DESTINATION, .needs_catalog = true},
};

static void send_locked(void *context, const char *type, json_t *payload)
{
    struct run *run = context;

    pthread_mutex_lock(&run->sink_lock);
    run->callers_sink.send(run->callers_sink.context, type, payload);
    pthread_mutex_unlock(&run->sink_lock);
}

struct run *run_new(const struct run_request *request, struct rate_limiter *limiter,
                    const struct sink *sink)
{
    double hard = request->time_limit != 0 ? request->time_limit : INFINITY;
    /* What is in flight at the soft limit has a few seconds to arrive and be committed. */
    double soft =
        request->soft_time_limit != 0 ? request->soft_time_limit : fmax(hard * 0.75, hard - 5);
    struct record_queue_limits limits = {fmin(soft, hard), hard,
                                         request->state_limit ? request->state_limit : INT64_MAX};
    struct run *run = xmalloc(sizeof *run);

    *run = (struct run){
        .request = request,
        .limiter = limiter,
        .callers_sink = *sink,
        .sink = {send_locked, run},
        .sink_lock = PTHREAD_MUTEX_INITIALIZER,
        .queue = record_queue_new(&limits),
    };

    json_t *input;
    size_t i;

    json_array_foreach (request->inputs, i, input)
        if (run->queue)
            record_queue_add_input(run->queue, json_string_value(input), json_string_length(input));
    return run;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    record_queue_free(run->queue);
    free(run);
}

void run_set_input(struct run *run, FILE *input)
{
    run->input = input;
}

static const struct connector *load_connector(const struct operation_context *context,
                                              enum side side, struct error *error)
{
    const char *type = json_text(json_object_get(context->pipeline, side_name(side)), "type");

    return connector_load(resolve_connector(side, type, error),
                          (struct program_request){
                              .side = side,
                              .config = pipeline_config(context->pipeline, side),
                              .options = context->request,
                              .sink = context->sink,
                              .queue = context->queue,
                          },
                          error);
}

static bool load_connectors(struct operation_context *context,
                            const struct operation_entry *operation, struct error *error)
{
    enum run_sides only = operation->takes_only ? context->request->only : RUN_BOTH_SIDES;
    enum ends ends = only == RUN_SOURCE_ONLY        ? ENDS_SOURCE
                     : only == RUN_DESTINATION_ONLY ? ENDS_DESTINATION
                                                    : operation->ends;

    /* If the pipeline has a source, the destination needs it for the account and the streams. */
    if (ends == ENDS_DESTINATION && json_object_get(context->pipeline, "source"))
        ends = ENDS_BOTH;
    if (ends & ENDS_SOURCE) {
        context->source = (const struct source *)load_connector(context, SIDE_SOURCE, error);
        if (!context->source)
            return false;
    }
    if (!(ends & ENDS_DESTINATION))
        return true;
    context->destination =
        (const struct destination *)load_connector(context, SIDE_DESTINATION, error);
    return context->destination;
}

static struct catalog *catalog_of(const struct operation_context *context, struct error *error)
{
    json_t *entries = json_object_get(context->request->catalog, "streams"), *entry;
    AUTO_JSON json_t *discovered = json_pack("{s[]}", "streams");
    AUTO_JSON json_t *selection = json_array();
    size_t i;

    if (!entries && context->source)
        return source_catalog(context->source, context->pipeline, NULL, error);
    json_array_foreach (entries, i, entry) {
        json_t *options = json_copy(entry);

        json_array_append(json_object_get(discovered, "streams"), json_object_get(entry, "stream"));
        json_object_set(options, "name", json_at(entry, "stream.name"));
        json_object_del(options, "stream");
        json_array_append_new(selection, options);
    }

    struct catalog *catalog = catalog_new(discovered, selection, error);

    for (i = 0; catalog && i < catalog->count; i++)
        catalog->streams[i].named = !operation_has_addition(context, ADDITION_DEFAULT_SELECTION);
    return source_apply_personal_data(context->source, context->pipeline,
                                      resolve_views(catalog, context->pipeline));
}

static bool perform(struct operation_context *context, struct error *error)
{
    const struct operation_entry *operation = &operations[context->request->operation];

    if (!context->queue)
        return error_set(error, ERROR_TRANSIENT, "system", "no file descriptor is left");
    if (!load_connectors(context, operation, error))
        return false;
    context->catalog = operation->needs_catalog ? catalog_of(context, error)
                                                : xcalloc(1, sizeof *context->catalog);
    return context->catalog && operation->perform(context, error);
}

/* A caller that repeats such a run until `has_more` is false would wait for ever. */
static void warn_if_no_advance(const struct run *run, const json_t *eof)
{
    const json_t *progress = json_object_get(eof, "request_progress");
    const json_t *totals = json_object_get(progress, "derived");

    if (text_equal(json_text(eof, "reason"), "time_limit") && !run->request->follow &&
        !run->request->scheduled && !json_int_or(totals, "total_record_count", 0) &&
        json_int_or(totals, "total_state_count", 0) <=
            json_int_or(progress, "global_state_count", 0))
        sink_log(&run->sink, LOG_WARN,
                 "the time limit ended the run before any stream advanced; if that goes on, "
                 "raise the limit");
}

json_t *run_execute(struct run *run)
{
    AUTO_JSON json_t *pipeline = json_deep_copy(run->request->pipeline);
    AUTO_JSON json_t *inherited = json_object();
    struct operation_context context = {
        .inherited = inherited,
        .request = run->request,
        .pipeline = pipeline,
        .sink = &run->sink,
        .limiter = run->limiter,
        .lane = run->request->lane ? lanes_join(run->request->lane_destination, run->request->lane)
                                   : NULL,
        .queue = run->queue,
        .input = run->input,
        .run_progress = run_progress_new(run->request, &run->sink),
    };
    struct error error;
    bool done = perform(&context, &error);
    /* A source that is stopped before it has reached its account has not failed. */
    bool interrupted = !done && text_equal(error.code, "interrupted");
    bool has_more = interrupted || (done && context.has_more);
    json_t *eof = run_progress_eof(context.run_progress, has_more,
                                   has_more ? record_queue_stop_reason(run->queue) : "complete",
                                   done || interrupted ? NULL : &error);

    warn_if_no_advance(run, eof);
    lanes_leave(context.lane);
    run_progress_free(context.run_progress);
    catalog_free(context.catalog);
    connector_unload((const struct connector *)context.source);
    connector_unload((const struct connector *)context.destination);
    return eof;
}

void run_stop(struct run *run)
{
    if (run->queue)
        record_queue_stop(run->queue);
}

void run_hurry(struct run *run)
{
    if (run->queue)
        record_queue_hurry(run->queue);
}

void run_push(struct run *run, const char *event, size_t size, int64_t sequence)
{
    if (run->queue)
        record_queue_push(run->queue, event, size, sequence);
}

void run_refresh(struct run *run, const json_t *refresh)
{
    if (run->queue)
        record_queue_add_refresh(run->queue, refresh);
}
