#include "engine/tidy.h"

#include "common/json.h"
#include "common/stream_name.h"
#include "common/text.h"
#include "engine/resolve.h"

static void unwrap(json_t *value)
{
    AUTO_FREE char *copy = xstrdup(json_string_value(value));

    if (copy)
        json_string_set(value, text_unwrap(copy));
    for (size_t i = 0; i < json_array_size(value); i++)
        unwrap(json_array_get(value, i));
}

static const json_t *properties_of(const struct connector *connector)
{
    return connector ? json_object_get(connector_shared_schema(connector), "properties") : NULL;
}

void tidy_config(const struct connector *connector, json_t *config)
{
    const json_t *properties = properties_of(connector);
    const char *key;
    json_t *value;

    json_object_foreach (config, key, value) {
        const json_t *property = json_object_get(properties, key);

        /* Text that must fit a pattern, such as an account's id, is pasted as often as a key. */
        if (json_object_get(property, "x-secret") ||
            (!connector->is_program && json_object_get(property, "pattern")))
            unwrap(value);
    }
    if (connector->tidy && json_is_object(config))
        connector->tidy(config);
}

static void tidy_holder(json_t *holder, const struct connector *connector)
{
    if (connector)
        tidy_config(connector, json_object_get(holder, connector->type));
}

static const struct connector *builtin_of(const json_t *pipeline, enum side side)
{
    return resolve_builtin(side, json_text(json_object_get(pipeline, side_name(side)), "type"));
}

void tidy_fields(json_t *entries)
{
    json_t *entry;
    size_t i;

    json_array_foreach (entries, i, entry)
        if (json_is_array(json_object_get(entry, "fields")) &&
            !json_array_size(json_object_get(entry, "fields")))
            json_object_del(entry, "fields");
}

void tidy_document(json_t *document)
{
    json_t *labels = json_object_get(document, "labels"), *value;
    const char *key;

    if (json_is_integer(json_object_get(document, "id")))
        json_object_set_new(document, "id", json_as_text(json_object_get(document, "id")));
    json_object_foreach (labels, key, value)
        json_object_set_new(labels, key, json_as_text(value));
    stream_names_expand(json_object_get(document, "streams"));
    tidy_fields(json_object_get(document, "streams"));
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        tidy_holder(json_object_get(document, side_name(side)), builtin_of(document, side));
        tidy_holder(document, resolve_builtin(side, json_text(document, "type")));
    }
}

/* The strings that name streams, in an array of the caller's. */
static json_t *stream_names_in(const json_t *pipeline)
{
    const json_t *properties = properties_of(builtin_of(pipeline, SIDE_SOURCE));
    json_t *names = json_array(), *each;
    const char *key;
    size_t i;

    json_array_foreach (json_object_get(pipeline, "streams"), i, each)
        json_array_append(names, json_object_get(each, "name"));
    json_array_foreach (json_object_get(pipeline, "schedules"), i, each)
        json_array_extend(names, json_object_get(each, "streams"));
    json_object_foreach (pipeline_config(pipeline, SIDE_SOURCE), key, each)
        if (json_flag_or(json_object_get(properties, key), "x-streams", false))
            json_array_extend(names, each);
    return names;
}

bool tidy_names_streams(const json_t *pipeline)
{
    AUTO_JSON json_t *names = stream_names_in(pipeline);

    return json_array_size(names) > 0;
}

void tidy_stream_names(json_t *pipeline, const json_t *discovered)
{
    const json_t *streams = json_object_get(discovered, "streams");
    AUTO_JSON json_t *names = stream_names_in(pipeline);
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name) {
        const char *typed = json_string_value(name);

        if (typed && !json_find_named(streams, typed))
            json_string_set(name, json_text(stream_name_find(streams, typed), "name"));
    }
}
