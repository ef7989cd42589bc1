#include "public/own_connector.h"

#include "common/json.h"
#include "engine/program_lookup.h"

#include <string.h>

static const struct connector *nth_connector(const struct syncd *handle, enum side side, size_t n)
{
    return side == SIDE_SOURCE ? (const struct connector *)handle->sources[n]
                               : (const struct connector *)handle->destinations[n];
}

static bool find_place(struct syncd *handle, enum side side, const char *type, size_t *place)
{
    AUTO_FREE char *name = xasprintf("%s-%s", side_name(side), type ?: "");
    const struct connector *other;

    if (!program_lookup_type_in(name, side))
        return error_invalid(&handle->error, "type",
                             "must be 1 to 64 letters, digits, _ or -, and not \"type\" or \"id\"");
    for (*place = 0; (other = nth_connector(handle, side, *place)); ++*place)
        if (text_equal(other->type, type))
            return error_invalid(&handle->error, "type", "there is already a %s named \"%s\"",
                                 side_name(side), type);
    return *place < CONNECTOR_LIMIT || error_usage(&handle->error, "a handle has at most %d %ss",
                                                   CONNECTOR_LIMIT, side_name(side));
}

enum syncd_status own_connector_add(struct syncd *handle,
                                    bool (*add)(struct syncd *handle, void *addition),
                                    struct addition addition)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;

    bool is_added = addition.functions
                        ? handle_perform(handle, add, &addition, NULL)
                        : error_usage(&handle->error, "the connector to add is NULL");

    return handle_leave(handle, handle_status(handle, is_added));
}

bool own_connector_check_version(struct syncd *handle, int version)
{
    return !version ||
           error_invalid(&handle->error, "version", "is %d, and libsyncd %s knows only 0", version,
                         syncd_version());
}

/* The library reads these keys of a source's config, and would take another type for no value. */
static void add_source_keys(json_t *schema, const struct source *program)
{
    json_object_update_missing_new(json_child(schema, "properties"),
                                   json_pack("{s{ss} s{ss sf}}", program->account_key, "type",
                                             "string", program->poll_interval_key, "type", "number",
                                             "minimum", 0.1));
}

bool own_connector_init(struct connector *connector, struct syncd *handle, enum side side,
                        const char *type, const char *config_schema, size_t *place)
{
    const char *text = config_schema ?: "{\"type\": \"object\"}";

    if (!find_place(handle, side, type, place))
        return false;

    AUTO_JSON json_t *schema = json_parse(text, strlen(text), "config_schema", &handle->error);

    if (!json_is_object(schema))
        return schema && error_invalid(&handle->error, "config_schema", "must be a JSON object");
    if (side == SIDE_SOURCE)
        add_source_keys(schema, handle->registry.program_source);

    AUTO_FREE char *filled = json_compact(schema);

    *connector =
        (struct connector){.type = arena_text(&handle->arena, type),
                           .spec = arena_printf(&handle->arena, "{\"config\": %s}", filled)};
    return true;
}

const char *syncd_setting(struct syncd_call *call, const char *key)
{
    const json_t *value = json_object_get(call->config, key);

    if (!value || json_is_string(value))
        return json_string_value(value);
    if (!json_object_get(call->settings, key)) {
        AUTO_FREE char *text = json_compact(value);

        call->settings = call->settings ?: json_object();
        json_object_set_new(call->settings, key, json_string(text));
    }
    return json_text(call->settings, key);
}

/* A stopping run still commits what it has read, so a destination goes on until the run is cut. */
int syncd_is_stopping(struct syncd_call *call)
{
    return call->reading ? call->handle->must_stop || record_queue_is_stopping(call->queue)
                         : record_queue_is_cut(call->queue);
}

enum syncd_status syncd_fail(struct syncd_call *call, enum syncd_status status, const char *message)
{
    if (!call->has_refused && message) {
        error_set(&call->error, ERROR_BLOCKED, "connector_failed", "%s", message);
        call->has_reason = true;
    }
    call->failure = status ?: call->failure;
    return status;
}

enum syncd_status syncd_checkpoint(struct syncd_call *call, const char *checkpoint)
{
    if (!call->take_checkpoint)
        return own_call_refuse_use(call, "syncd_checkpoint is only for read and load");
    if (!checkpoint || !utf8_is_valid(checkpoint, strlen(checkpoint)))
        return own_call_refuse_use(call, "a checkpoint must be UTF-8 text");
    /* The checkpoint would pass whatever has failed. */
    if (call->has_refused || call->failure)
        return call->has_refused ? SYNCD_INVALID : call->failure;
    return call->take_checkpoint(call, checkpoint);
}

enum syncd_status own_call_refuse(struct syncd_call *call, const struct error *problem)
{
    if (!call->has_refused)
        call->error = *problem;
    call->has_refused = call->has_reason = true;
    return SYNCD_INVALID;
}

enum syncd_status own_call_refuse_use(struct syncd_call *call, const char *message)
{
    struct error problem;

    error_set(&problem, ERROR_BLOCKED, "connector_failed", "%s", message);
    return own_call_refuse(call, &problem);
}

bool own_call_end(struct syncd_call *call, enum syncd_status status, struct error *error)
{
    json_decref(call->settings);
    status = call->has_refused ? SYNCD_FAILED : status ?: call->failure;
    if (status == SYNCD_OK)
        return true;
    if (status == SYNCD_STOPPED) {
        call->handle->was_cut_short = true;
        return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
    }
    if (call->has_reason)
        *error = call->error;
    else
        error_set(error, ERROR_BLOCKED, "connector_failed", "it failed, and gave no reason");
    error->kind = status == SYNCD_TRANSIENT ? ERROR_TRANSIENT
                  : status == SYNCD_INVALID ? ERROR_INVALID
                                            : ERROR_BLOCKED;
    return false;
}
