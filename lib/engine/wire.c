#include "engine/wire.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/primary_key.h"

enum { MOST_STALE_ROWS = 10000 };

json_t *wire_additions(void)
{
    return json_pack("[s s s s s]", ADDITION_CHILD_SETS, ADDITION_STATE_GROUPS, ADDITION_STALE_ROWS,
                     ADDITION_DEFAULT_SELECTION, ADDITION_LARGE_CATALOG);
}

bool wire_has_addition(const json_t *holder, const char *addition)
{
    return json_contains_text(json_object_get(holder, "additions"), addition);
}

bool message_is(const struct message *message, const char *type)
{
    return text_equal(message->type, type);
}

/* A `trace` holds an error or a status, under the name of its kind or beside it. */
static void unwrap_trace(struct message *message)
{
    AUTO_FREE char *kind = slice_text(slice_get(message->payload, "trace_type"));
    struct slice inner = slice_get(message->payload, kind ? kind : "");

    if (text_equal(kind, "error") || text_equal(kind, "stream_status"))
        text_copy(message->type, sizeof message->type, kind);
    if (slice_is_object(inner))
        message->payload = inner;
}

bool message_parse(char *line, size_t size, struct message *message, struct error *error)
{
    if (!scan_minify(line, &size))
        return error_set(error, ERROR_TRANSIENT, "bad_message",
                         "a line is not JSON in UTF-8, or is nested more than %d deep",
                         SCAN_DEPTH_LIMIT);

    struct slice whole = {line, size};
    AUTO_FREE char *type = slice_text(slice_get(whole, "type"));

    if (!type)
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a message has no \"type\"");

    struct slice inner = slice_get(whole, type);

    message->payload = slice_is_object(inner) ? inner : whole;
    text_copy(message->type, sizeof message->type,
              text_equal(type, "state") ? "source_state" : type);
    if (message_is(message, "trace"))
        unwrap_trace(message);
    return true;
}

json_t *message_payload(const struct message *message, struct error *error)
{
    json_error_t problem;
    size_t deepest;

    if (json_measure(message->payload.data, message->payload.size, &deepest) > JSON_VALUE_LIMIT) {
        error_set(error, ERROR_TRANSIENT, "bad_message",
                  "a \"%s\" message has more than the limit of %s values", message->type,
                  count_format(JSON_VALUE_LIMIT).text);
        return NULL;
    }
    json_t *payload = json_loadb(message->payload.data, message->payload.size, 0, &problem);

    if (!payload)
        error_set(error, ERROR_TRANSIENT, "bad_message", "a \"%s\" message cannot be read: %s",
                  message->type, json_problem(&problem));
    return payload;
}

void wire_add_message(struct buffer *out, const char *type, json_t *payload)
{
    buffer_add_json(out, json_pack("{ss so}", "type", type, type, payload));
    buffer_add_char(out, '\n');
}

json_t *wire_state(const char *key, json_t *state, bool with_next)
{
    bool global = text_equal(key, GLOBAL_STATE_KEY);

    return json_pack("{ss ss* sO so*}", "state_type", global ? "global" : "stream", "stream",
                     global ? NULL : key, "data", state, "with_next",
                     with_next ? json_true() : NULL);
}

const char *wire_state_key(const json_t *payload)
{
    return text_equal(json_text(payload, "state_type"), "global") ? GLOBAL_STATE_KEY
                                                                  : json_text(payload, "stream");
}

void wire_add_state(struct buffer *out, const char *key, json_t *state, bool with_next)
{
    wire_add_message(out, "source_state", wire_state(key, state, with_next));
}

void wire_add_record(struct buffer *out, const struct record *record, bool with_parent)
{
    buffer_add_text(out, "{\"type\":\"record\",\"record\":");
    buffer_add_json(out, json_pack("{ss ss so* ss*}", "stream", record->stream->name, "emitted_at",
                                   time_format_ms(clock_wall_ms()).text, "recordDeleted",
                                   record->deleted ? json_true() : NULL, "parent_id",
                                   with_parent ? record->parent_id : NULL));
    buffer_truncate(out, out->size - 1);
    buffer_add_text(out, ",\"data\":");
    if (record->deleted)
        buffer_add_json(out, primary_key_of_deleted(record));
    else
        primary_key_remove_id(record, out);
    buffer_add_text(out, "}}\n");
}

void wire_add_child_set(struct buffer *out, const struct child_set *set)
{
    wire_add_message(out, "child_set",
                     json_pack("{ss ss ss sI}", "stream", set->stream->name, "account_id",
                               set->account_id, "parent_id", set->parent_id, "stamp",
                               (json_int_t)set->stamp));
}

void wire_add_query(struct buffer *out, const struct stale_query *query)
{
    wire_add_message(out, "stale_query",
                     json_pack("{ss ss sI ss sI}", "stream", query->stream->name, "account_id",
                               query->account_id, "before", (json_int_t)query->before, "after_id",
                               query->after_id, "limit", (json_int_t)query->limit));
}

bool wire_read_query(const json_t *payload, const struct catalog *catalog,
                     struct stale_query *query)
{
    *query = (struct stale_query){
        .stream = catalog_find(catalog, json_text(payload, "stream")),
        .account_id = json_text_or(payload, "account_id", ""),
        .before = json_int_or(payload, "before", 0),
        .after_id = json_text_or(payload, "after_id", ""),
        .limit = (size_t)json_int_or(payload, "limit", 0),
    };
    return query->stream && query->limit && query->limit <= MOST_STALE_ROWS;
}

json_t *wire_read_rows(const json_t *payload)
{
    json_t *rows = json_array(), *row;
    size_t i;

    json_array_foreach (json_object_get(payload, "rows"), i, row)
        if (json_text(row, "id"))
            json_array_append_new(rows, json_pack("{ss ss?}", "id", json_text(row, "id"),
                                                  "parent_id", json_text(row, "parent_id")));
    return rows;
}
