#include "engine/primary_key.h"

#include "common/json.h"
#include "common/text.h"

#include <openssl/sha.h>

/* Postgres cannot index much more. */
enum { LONGEST_ID = 2000 };

static const char *step(const json_t *path, size_t n)
{
    const char *name = json_string_value(json_array_get(path, n));

    return name ? name : "";
}

/* The nth path of the primary key that is not the account's; or NULL. */
static const json_t *key_path(const struct stream *stream, size_t n)
{
    json_t *paths = json_object_get(json_object_get(stream->entry, "stream"), "primary_key"), *path;
    size_t i;

    json_array_foreach (paths, i, path)
        if (!text_equal(step(path, 0), "_account_id") && n-- == 0)
            return path;
    return NULL;
}

static bool is_keyed_by_id(const struct stream *stream)
{
    const json_t *first = key_path(stream, 0);

    return json_array_size(first) == 1 && text_equal(step(first, 0), "id") && !key_path(stream, 1);
}

static char *digest_of(struct slice data)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct buffer text = {0};

    SHA256((const unsigned char *)data.data, data.size, digest);
    for (size_t i = 0; i < sizeof digest / 2; i++)
        buffer_printf(&text, "%02x", digest[i]);
    return buffer_take(&text);
}

static char *id_of(const struct stream *stream, struct slice data, struct error *error)
{
    AUTO_BUFFER struct buffer id = {0};
    bool several = key_path(stream, 1);
    const json_t *path;

    if (!key_path(stream, 0))
        return digest_of(data);
    for (size_t i = 0; (path = key_path(stream, i)); i++) {
        struct slice value = data;

        for (size_t n = 0; n < json_array_size(path); n++)
            value = slice_get(value, step(path, n));

        AUTO_FREE char *text = slice_text(value);

        if (!value.size || value.data[0] == 'n' || value.size + id.size > LONGEST_ID) {
            error_set(error, ERROR_TRANSIENT, "bad_message",
                      "a record's primary key \"%s\" is absent, null or over %d bytes long",
                      step(path, 0), LONGEST_ID);
            return NULL;
        }
        if (several)
            buffer_add_char(&id, i ? ',' : '[');
        if (text && several)
            buffer_add_json(&id, json_lossy_string(text));
        else if (text)
            buffer_add_text(&id, text);
        else
            buffer_add(&id, value.data, value.size);
    }
    buffer_add_text(&id, several ? "]" : "");
    return buffer_take(&id);
}

/* Appends a member to the object that `out` has left open, under `name` unless that is NULL. */
static void add_member(struct buffer *out, const char *name, struct slice key, struct slice value)
{
    if (out->data[out->size - 1] != '{')
        buffer_add_char(out, ',');
    if (name)
        buffer_add_json(out, json_lossy_string(name));
    else
        buffer_add(out, key.data, key.size);
    buffer_add_char(out, ':');
    buffer_add(out, value.data, value.size);
}

char *primary_key_make_id(const struct stream *stream, struct slice data, struct buffer *out,
                          struct error *error)
{
    struct slice rest = slice_inside(data), key, value;
    bool made = !is_keyed_by_id(stream);
    char *id = id_of(stream, data, error);

    if (!id)
        return NULL;
    buffer_truncate(out, 0);
    buffer_add_text(out, made ? "{\"id\":" : "{");
    if (made)
        buffer_add_json(out, json_lossy_string(id));
    while (slice_next_member(&rest, &key, &value))
        if (!slice_equals(key, "_account_id") && !slice_equals(key, "_updated_at"))
            add_member(out, made && slice_equals(key, "id") ? "_source_id" : NULL, key, value);
    buffer_add_char(out, '}');
    return id;
}

void primary_key_remove_id(const struct record *record, struct buffer *out)
{
    struct slice rest = slice_inside((struct slice){record->data, record->size}), key, value;

    if (is_keyed_by_id(record->stream)) {
        buffer_add(out, record->data, record->size);
        return;
    }
    buffer_add_char(out, '{');
    while (slice_next_member(&rest, &key, &value))
        if (!slice_equals(key, "id"))
            add_member(out, slice_equals(key, "_source_id") ? "id" : NULL, key, value);
    buffer_add_char(out, '}');
}

/* The value of a key with one column. An id is text, so only the schema can tell a number. */
static json_t *only_value(const struct record *record, const json_t *path)
{
    const json_t *schema = json_at(record->stream->entry, "stream.json_schema");

    for (size_t n = 0; n < json_array_size(path); n++)
        schema = json_object_get(json_object_get(schema, "properties"), step(path, n));

    const char *type = json_text(schema, "type");
    json_t *number = text_equal(type, "integer") || text_equal(type, "number")
                         ? json_loads(record->id, JSON_DECODE_ANY, NULL)
                         : NULL;

    return number ? number : json_string(record->id);
}

json_t *primary_key_of_deleted(const struct record *record)
{
    const json_t *described = json_object_get(record->stream->entry, "stream"), *path;
    json_t *data = json_pack("{ss sI sb}", "_account_id", record->account_id, "_updated_at",
                             (json_int_t)record->stamp,
                             json_text_or(described, "soft_delete_field", "deleted"), true);
    AUTO_JSON json_t *several =
        key_path(record->stream, 1) ? json_loads(record->id, 0, NULL) : NULL;

    for (size_t i = 0; (path = key_path(record->stream, i)); i++) {
        json_t *holder = data;
        size_t n = 0;

        for (; n + 1 < json_array_size(path); n++)
            holder = json_child(holder, step(path, n));
        json_object_set_new(holder, step(path, n),
                            several ? json_incref(json_array_get(several, i))
                                    : only_value(record, path));
    }
    return data;
}
