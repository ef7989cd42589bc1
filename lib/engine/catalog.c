#include "engine/catalog.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/field_paths.h"
#include "engine/filter.h"

#include <string.h>

static const char *const schema_types[] = {
    [COLUMN_TEXT] = "string",     [COLUMN_INTEGER] = "integer", [COLUMN_NUMBER] = "number",
    [COLUMN_BOOLEAN] = "boolean", [COLUMN_JSON] = "object",     [COLUMN_REFERENCE] = "string",
};

json_t *column_type_schema(enum column_type type)
{
    return json_pack("{ss so*}", "type", schema_types[type], "x-expandable-reference",
                     type == COLUMN_REFERENCE ? json_true() : NULL);
}

/* No value but null has been met. */
enum { COLUMN_UNKNOWN = -1 };

/* The type of a column that takes values of both types. */
static int join_types(int one, int other)
{
    if (one == COLUMN_UNKNOWN || other == COLUMN_UNKNOWN || one == other)
        return one == COLUMN_UNKNOWN ? other : one;
    return (one == COLUMN_INTEGER || one == COLUMN_NUMBER) &&
                   (other == COLUMN_INTEGER || other == COLUMN_NUMBER)
               ? COLUMN_NUMBER
               : COLUMN_JSON;
}

static int type_named(const json_t *name)
{
    for (int type = 0; type < COLUMN_JSON; type++)
        if (text_equal(json_string_value(name), schema_types[type]))
            return type;
    return text_equal(json_string_value(name), "null") ? COLUMN_UNKNOWN : COLUMN_JSON;
}

/* A type that may be null is written as a list of types, or as a choice of schemas. */
static int type_of_values(const json_t *schema)
{
    const json_t *named = json_object_get(schema, "type");
    const json_t *choices = json_object_get(schema, "oneOf") ?: json_object_get(schema, "anyOf");
    int type = COLUMN_UNKNOWN;

    if (json_flag_or(schema, "x-expandable-reference", false))
        return COLUMN_REFERENCE;
    if (json_is_string(named) || (!named && !choices))
        return type_named(named);
    for (size_t i = 0; i < json_array_size(named); i++)
        type = join_types(type, type_named(json_array_get(named, i)));
    for (size_t i = 0; !named && i < json_array_size(choices); i++)
        type = join_types(type, type_of_values(json_array_get(choices, i)));
    return type;
}

static enum column_type column_type_of(const json_t *schema)
{
    int type = type_of_values(schema);

    return type == COLUMN_UNKNOWN ? COLUMN_JSON : (enum column_type)type;
}

json_t *catalog_find_discovered(const json_t *discovered, const char *name, const char *field,
                                struct error *error)
{
    struct nearest nearest = {.typed = name};
    json_t *streams = json_object_get(discovered, "streams"),
           *stream = json_find_named(streams, name);
    size_t i;

    if (stream)
        return stream;
    json_array_foreach (streams, i, stream)
        nearest_offer(&nearest, json_text_or(stream, "name", ""));
    error_invalid(error, field, "unknown stream \"%.80s\"", name);
    error_suggest(error, nearest_match(&nearest));
    error_hint(error, "\"syncd discover\" lists the streams");
    return NULL;
}

static bool is_default(const json_t *stream)
{
    return json_flag_or(json_object_get(stream, "metadata"), "default", true);
}

bool catalog_check_entry(const json_t *discovered, const json_t *options, size_t index,
                         const json_t *accepted, const struct known_fields *known,
                         struct error *error)
{
    AUTO_FREE char *field = xasprintf("streams[%zu]", index);
    const char *name = json_text_or(options, "name", "");
    json_t *stream = catalog_find_discovered(discovered, name, field, error);

    return stream &&
           field_paths_check(stream, options, json_find_named(accepted, name), known, field, error);
}

bool catalog_check_once(const json_t *selection, size_t index, struct error *error)
{
    const json_t *options = json_array_get(selection, index);
    const char *name = json_text_or(options, "name", "");
    AUTO_FREE char *field = xasprintf("streams[%zu]", index);

    return json_find_named(selection, name) == options ||
           error_invalid(error, field, "the stream \"%s\" is listed twice", name);
}

bool catalog_check(const json_t *discovered, const json_t *selection, const json_t *accepted,
                   const struct known_fields *known, struct error *error)
{
    for (size_t i = 0; i < json_array_size(selection); i++)
        if (!catalog_check_entry(discovered, json_array_get(selection, i), i, accepted, known,
                                 error) ||
            !catalog_check_once(selection, i, error))
            return false;
    return true;
}

static void add_entry(json_t *entries, json_t *stream, const json_t *options)
{
    if (!json_flag_or(options, "enabled", true))
        return;

    json_t *entry = json_pack("{sO ss ss}", "stream", stream, "sync_mode", "incremental",
                              "destination_sync_mode", "append_dedup");

    json_object_update(entry, (json_t *)options);
    json_object_del(entry, "name");
    json_object_del(entry, "enabled");
    json_array_append_new(entries, entry);
}

/* Stores in `columns` the fields that the filter keeps, or else the others. Returns how many. */
static size_t add_columns(const struct stream *stream, bool kept, struct column *columns)
{
    size_t count = 0;
    const char *name;
    json_t *schema;

    json_object_foreach (json_at(stream->entry, "stream.json_schema.properties"), name, schema)
        if (name[0] != '_' && !text_equal(name, "id") && filter_keeps(stream->filter, name) == kept)
            columns[count++] = (struct column){name, column_type_of(schema)};
    return count;
}

static void stream_init(struct stream *stream, json_t *entry)
{
    const json_t *metadata = json_at(entry, "stream.metadata");
    json_t *properties = json_at(entry, "stream.json_schema.properties");

    stream->entry = entry;
    stream->name = json_string_value(json_at(entry, "stream.name"));
    stream->has_parent = json_text(metadata, "parent") || json_flag_or(metadata, "in_sets", false);
    stream->has_history = json_flag_or(entry, "history", false);
    stream->filter =
        filter_new(json_object_get(entry, "fields"), json_object_get(entry, "exclude_fields"),
                   json_text(metadata, "secret_field"));
    filter_add_secret_paths(stream->filter, json_object_get(metadata, "secret_paths"));
    filter_redact_text(stream->filter, json_object_get(metadata, "secret_prefixes"));
    filter_set_changes_key(stream->filter, json_text(metadata, "changes_key"));
    stream->columns = xcalloc(json_object_size(properties), sizeof *stream->columns);
    stream->column_count = add_columns(stream, true, stream->columns);
    stream->omitted_count = add_columns(stream, false, stream->columns + stream->column_count);
}

/*
 * Fields that are excluded from `other`, a discovered stream, must not be stored inside `stream`
 * either. `fields` applies only where the embedded copy stands for a row of `other`: in its parent,
 * and as an event's payload. Elsewhere it would remove what the pipeline expanded on purpose.
 */
static void narrow_copies(struct stream *stream, const json_t *other, const json_t *options)
{
    const json_t *own = json_at(stream->entry, "stream.metadata");
    const json_t *theirs = json_object_get(other, "metadata");
    const json_t *fields = json_object_get(options, "fields");
    const json_t *excluded = json_object_get(options, "exclude_fields");
    const char *kind = json_text(theirs, "object"), *place = json_text(theirs, "embedded_at");
    bool is_child = place && text_equal(json_text(theirs, "parent"), stream->name);
    bool has_payloads = json_text(own, "changes_key");
    bool may_hold =
        kind && (has_payloads || json_array_size(json_object_get(stream->entry, "expand")) ||
                 json_contains_text(json_object_get(own, "holds"), kind));

    if (is_child)
        filter_narrow(stream->filter, place, fields, excluded);
    else if (!has_payloads)
        fields = NULL;
    if (may_hold)
        filter_narrow_copies(stream->filter, kind, is_child ? NULL : fields, excluded,
                             json_object_get(theirs, "secret_paths"));
    if ((is_child ? !json_flag_or(options, "enabled", true) : may_hold) &&
        (fields || json_array_size(excluded))) {
        AUTO_JSON json_t *lists =
            json_pack("[O O? O?]", json_object_get(other, "name"), fields, excluded);
        AUTO_FREE char *text = json_compact(lists);

        stream->copies_digest = text_hash(stream->copies_digest, text);
    }
}

static struct catalog *select_streams(const json_t *discovered, const json_t *selection,
                                      bool takes_defaults, const json_t *implied,
                                      struct error *error)
{
    if (!catalog_check(discovered, selection, NULL, &(struct known_fields){.top_only = true},
                       error))
        return NULL;

    json_t *all = json_object_get(discovered, "streams"), *entries = json_array(), *each;
    struct catalog *catalog = xcalloc(1, sizeof *catalog);
    size_t i;

    json_array_foreach (selection, i, each) {
        json_t *stream = json_find_named(all, json_text(each, "name"));

        if (!takes_defaults || !is_default(stream))
            add_entry(entries, stream, each);
    }
    size_t named = json_array_size(entries);

    catalog->optional = json_object();
    json_array_foreach (all, i, each) {
        const json_t *options = json_find_named(selection, json_text(each, "name"));

        if ((takes_defaults && is_default(each)) ||
            (!options && json_object_get(implied, json_text(each, "name"))))
            add_entry(entries, each, options);
        else if (takes_defaults && !options)
            json_object_set_new(catalog->optional, json_text(each, "name"), json_true());
    }
    catalog->configured = json_pack("{so}", "streams", entries);
    catalog->count = json_array_size(entries);
    catalog->streams = xcalloc(catalog->count, sizeof *catalog->streams);
    json_array_foreach (entries, i, each) {
        catalog->streams[i] = (struct stream){.index = i, .named = i < named};
        json_object_update_missing(
            each, json_object_get(implied, json_string_value(json_at(each, "stream.name"))));
        stream_init(&catalog->streams[i], each);
    }
    json_array_foreach (all, i, each) {
        const json_t *options = json_find_named(selection, json_text(each, "name"));
        bool narrows = json_object_get(options, "fields") ||
                       json_object_get(options, "exclude_fields") ||
                       json_at(each, "metadata.secret_paths");

        for (size_t holder = 0; narrows && holder < catalog->count; holder++)
            narrow_copies(&catalog->streams[holder], each, options);
    }
    return catalog;
}

struct catalog *catalog_new(const json_t *discovered, const json_t *selection, struct error *error)
{
    return select_streams(discovered, selection, !selection, NULL, error);
}

struct catalog *catalog_of_pipeline(const json_t *discovered, const json_t *pipeline,
                                    struct error *error)
{
    return catalog_with_implied(discovered, pipeline, NULL, error);
}

struct catalog *catalog_with_implied(const json_t *discovered, const json_t *pipeline,
                                     const json_t *implied, struct error *error)
{
    const json_t *listed = json_object_get(pipeline, "streams");
    const json_t *selection = json_array_size(listed) ? listed : NULL;
    bool takes_defaults = json_flag_or(pipeline, "default_streams", !selection);
    struct catalog *catalog = select_streams(discovered, selection, takes_defaults, implied, error);

    if (!catalog || catalog->count || (takes_defaults && !selection))
        return catalog;
    catalog_free(catalog);
    error_invalid(error, "streams", "no stream is left to copy");
    error_hint(error, "name a stream, or set \"default_streams\": true to start from the default "
                      "selection");
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->count; i++) {
        free(catalog->streams[i].columns);
        filter_free(catalog->streams[i].filter);
    }
    json_decref(catalog->configured);
    json_decref(catalog->optional);
    free(catalog->streams);
    free(catalog);
}

const struct stream *catalog_find(const struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (text_equal(catalog->streams[i].name, name))
            return &catalog->streams[i];
    return NULL;
}
