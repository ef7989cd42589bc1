/*
 * A destination of the program's own. It stores the whole checkpoint as one text:
 * {"pipeline_id", "account_id", "mode", "states"}.
 */
#include "common/json.h"
#include "public/own_connector.h"

#include <string.h>

struct own_destination {
    struct destination destination;
    struct syncd *handle;
    struct syncd_destination functions;
    void *context;
};

struct writing {
    const struct own_destination *own;
    const struct destination_request *request;
    json_t *states;
};

static struct syncd_call call_begin(const struct writing *writing)
{
    return (struct syncd_call){.handle = writing->own->handle,
                               .config = writing->request->config,
                               .queue = writing->request->queue};
}

static bool call_succeeded(const struct writing *writing, struct syncd_call *call,
                           enum syncd_status status, struct error *error)
{
    return own_call_end(call, status, error) ||
           error_prefix(error, "destination %s", writing->request->self->type);
}

static enum syncd_status keep_checkpoint(struct syncd_call *call, const char *checkpoint)
{
    free(call->loaded_checkpoint);
    call->loaded_checkpoint = xstrdup(checkpoint);
    return SYNCD_OK;
}

/* Going on from another's checkpoint would skip rows, and then report the copy as complete. */
static bool check_owner(const json_t *stored, const struct owner *owner, struct error *error)
{
    const char *pipeline_id = json_text_or(stored, "pipeline_id", "");
    const char *account_id = json_text_or(stored, "account_id", "");
    const char *mode = json_text_or(stored, "mode", "");

    if (!text_equal(pipeline_id, owner->pipeline_id))
        error_set(error, ERROR_BLOCKED, "stream_owned",
                  "the destination's checkpoint belongs to the pipeline \"%s\"", pipeline_id);
    else if (!text_equal(account_id, owner->account_id))
        error_set(error, ERROR_BLOCKED, "wrong_account",
                  "the destination's checkpoint belongs to the account \"%s\"", account_id);
    else if (!text_equal(mode, owner->mode ?: ""))
        error_set(error, ERROR_BLOCKED, "mode_mismatch",
                  "the destination's checkpoint belongs to the mode \"%s\"", mode);
    else
        return true;
    return error_hint(error, "give each pipeline a destination of its own");
}

static json_t *states_in(const char *checkpoint, const struct owner *owner, struct error *error)
{
    AUTO_JSON json_t *stored = json_loads(checkpoint, 0, NULL);
    json_t *states = json_object_get(stored, "states");

    if (json_is_object(states))
        return check_owner(stored, owner, error) ? json_incref(states) : NULL;
    error_set(error, ERROR_BLOCKED, "connector_failed",
              "the destination's checkpoint is not one that syncd passed to its write function");
    error_hint(error, "store the whole text; or give none, to load everything again");
    return NULL;
}

static void *open_own(const struct destination_request *request, struct error *error)
{
    const struct own_destination *own = (const struct own_destination *)request->self;
    struct writing writing = {own, request, NULL};
    struct syncd_call call = call_begin(&writing);

    call.take_checkpoint = keep_checkpoint;

    enum syncd_status status = own->functions.load(own->context, &call);
    AUTO_FREE char *checkpoint = call.loaded_checkpoint;

    if (!call_succeeded(&writing, &call, status, error))
        return NULL;
    writing.states = checkpoint ? states_in(checkpoint, &request->owner, error) : json_object();
    return writing.states ? memcpy(xmalloc(sizeof writing), &writing, sizeof writing) : NULL;
}

static void close_own(void *handle)
{
    struct writing *writing = handle;

    json_decref(writing->states);
    free(writing);
}

static json_t *read_checkpoint(void *handle, struct error *error)
{
    const struct writing *writing = handle;

    (void)error;
    return json_deep_copy(writing->states);
}

/* A failed write ends the run, so the states need not be put back. */
static char *next_checkpoint(const struct writing *writing, const json_t *changes)
{
    const struct owner *owner = &writing->request->owner;
    const char *key;
    json_t *state;

    json_object_foreach ((json_t *)changes, key, state)
        if (json_is_null(state))
            json_object_del(writing->states, key);
        else
            json_object_set_new(writing->states, key, json_deep_copy(state));

    AUTO_JSON json_t *stored =
        json_pack("{ss ss ss* sO}", "pipeline_id", owner->pipeline_id, "account_id",
                  owner->account_id, "mode", owner->mode, "states", writing->states);

    return json_ascii(stored);
}

static struct syncd_change change_of(const struct record *record)
{
    return (struct syncd_change){.kind = record->deleted ? SYNCD_DELETE : SYNCD_PUT,
                                 .stream = record->stream->name,
                                 .account_id = record->account_id,
                                 .id = record->id,
                                 .parent_id = record->parent_id,
                                 .stamp = record->stamp,
                                 .data = record->data};
}

static struct syncd_change *changes_of(const struct batch *batch, size_t *count)
{
    const struct batch_stream *end = batch->streams + batch->stream_count;

    *count = 0;
    for (const struct batch_stream *part = batch->streams; part < end; part++)
        *count += part->record_count + part->delete_count + part->set_count;

    struct syncd_change *changes = xcalloc(*count, sizeof *changes), *next = changes;

    for (const struct batch_stream *part = batch->streams; part < end; part++) {
        for (size_t i = 0; i < part->record_count; i++)
            *next++ = change_of(part->records[i]);
        for (size_t i = 0; i < part->delete_count; i++)
            *next++ = change_of(part->deletes[i]);
        for (size_t i = 0; i < part->set_count; i++)
            *next++ = (struct syncd_change){.kind = SYNCD_PRUNE,
                                            .stream = part->stream->name,
                                            .account_id = part->sets[i]->account_id,
                                            .parent_id = part->sets[i]->parent_id,
                                            .stamp = part->sets[i]->stamp};
    }
    return changes;
}

static bool write_batch(void *handle, const struct batch *batch, struct error *error)
{
    const struct writing *writing = handle;
    const struct own_destination *own = writing->own;
    struct syncd_call call = call_begin(writing);
    size_t count;
    AUTO_FREE struct syncd_change *changes = changes_of(batch, &count);
    AUTO_FREE const struct syncd_change **list = xcalloc(count, sizeof(void *));
    AUTO_FREE char *checkpoint = next_checkpoint(writing, batch->checkpoint);

    for (size_t i = 0; i < count; i++)
        list[i] = &changes[i];
    return call_succeeded(
        writing, &call, own->functions.write(own->context, &call, list, count, checkpoint), error);
}

enum syncd_status syncd_found(struct syncd_call *call, const char *id, const char *parent_id)
{
    if (!call->rows)
        return own_call_refuse_use(call, "syncd_found is only for list");

    json_t *row = json_pack("{ss ss?}", "id", id, "parent_id", parent_id);

    if (!row || (parent_id && !json_text(row, "parent_id"))) {
        json_decref(row);
        return own_call_refuse_use(call, "a row's id must be UTF-8 text");
    }
    json_array_append_new(call->rows, row);
    return SYNCD_OK;
}

static json_t *stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    const struct writing *writing = handle;
    const struct own_destination *own = writing->own;
    struct syncd_query asked = {query->stream->name, query->account_id, query->after_id,
                                query->before, query->limit};
    struct syncd_call call = call_begin(writing);
    AUTO_JSON json_t *rows = call.rows = json_array();
    enum syncd_status status = own->functions.list(own->context, &call, &asked);

    if (json_array_size(rows) > query->limit)
        own_call_refuse_use(&call, "list gave more rows than the query's limit");
    /* The order of ids is the program's own, so only this shows that paging would never end. */
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (text_equal(json_text(json_array_get(rows, i), "id"), query->after_id))
            own_call_refuse_use(&call, "list gave the row of the query's after_id again");
    return call_succeeded(writing, &call, status, error) ? json_incref(rows) : NULL;
}

static bool add_destination(struct syncd *handle, void *argument)
{
    const struct addition *addition = argument;
    const struct syncd_destination *given = addition->functions;

    if (!own_connector_check_version(handle, given->version))
        return false;
    if (!given->load || !given->write || !given->list)
        return error_usage(&handle->error, "a destination needs load, write and list");

    struct destination destination = {.open = open_own,
                                      .close = close_own,
                                      .read_checkpoint = read_checkpoint,
                                      .write = write_batch,
                                      .stale_rows = stale_rows};
    size_t place;

    if (!own_connector_init(&destination.connector, handle, SIDE_DESTINATION, given->type,
                            given->config_schema, &place))
        return false;

    struct own_destination *own = arena_allocate(&handle->arena, 1, sizeof *own);

    *own = (struct own_destination){destination, handle, *given, addition->context};
    handle->destinations[place] = &own->destination;
    return true;
}

enum syncd_status syncd_add_destination(struct syncd *handle,
                                        const struct syncd_destination *destination, void *context)
{
    return own_connector_add(handle, add_destination, (struct addition){destination, context});
}
