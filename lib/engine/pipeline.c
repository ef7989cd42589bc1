#include "engine/pipeline.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/field_paths.h"
#include "engine/resolve.h"
#include "engine/schedule.h"
#include "engine/schema.h"
#include "engine/tidy.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

EMBED(pipeline_schema_text, "lib/engine/pipeline.json");

static bool is_made_of(const char *text, const char *punctuation)
{
    while (isalnum((unsigned char)*text) || (*text && strchr(punctuation, *text)))
        text++;
    return !*text;
}

static bool pipeline_validate_id(const char *id, struct error *error)
{
    static const char *const key_prefixes[] = {"sk_", "rk_", "whsec_"};

    for (size_t i = 0; id && i < COUNT_OF(key_prefixes); i++)
        if (text_starts_with(id, key_prefixes[i])) {
            error_invalid(error, "id", "looks like a secret key, and an id is shown and logged");
            return error_hint(error, "choose a name that does not start with %s", key_prefixes[i]);
        }
    if (id && isalnum((unsigned char)*id) && strlen(id) >= 3 && strlen(id) <= 64 &&
        is_made_of(id, "_-"))
        return true;
    return error_invalid(
        error, "id", "must be 3 to 64 letters, digits, _ or -, and start with a letter or a digit");
}

static bool validate_labels(json_t *labels, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value)
        if (!*key || strlen(key) > 128 || !is_made_of(key, "_-./"))
            return error_invalid(error, "labels",
                                 "the name \"%.80s\" must be 1 to 128 letters, digits or _-./",
                                 key);
    return true;
}

static bool validate_time_ranges(const json_t *streams, struct error *error)
{
    for (size_t i = 0; i < json_array_size(streams); i++) {
        const json_t *range = json_object_get(json_array_get(streams, i), "time_range");
        AUTO_FREE char *field = xasprintf("streams[%zu].time_range", i);

        if (json_time_or(range, "gte", 0) >= json_time_or(range, "lt", INT64_MAX))
            return error_invalid(error, field, "gte must be before lt");
    }
    return true;
}

/* Checks {"type": T, T: config}, and whichever other keys `properties` describes. */
static bool validate_holder(json_t *holder, json_t *properties, const char *type, json_t *schema,
                            const char *path, struct error *error)
{
    AUTO_JSON json_t *outer = json_pack("{sb so s[s]}", "additionalProperties", false, "properties",
                                        properties, "required", type);

    json_object_set_new(properties, "type", json_object());
    json_object_set(properties, type, schema);
    return schema_check(outer, holder, path, error);
}

bool pipeline_validate_side(json_t *pipeline, enum side side, struct error *error)
{
    json_t *holder = json_object_get(pipeline, side_name(side));
    const struct connector *connector = resolve_connector(side, json_text(holder, "type"), error);

    if (!connector)
        return false;

    json_t *schema = connector_shared_schema(connector);
    json_t *config = pipeline_config(pipeline, side);

    tidy_config(connector, config);
    if (json_object_get(config, "credential_id")) {
        AUTO_FREE char *field = xasprintf("%s.%s.credential_id", side_name(side), connector->type);

        error_invalid(error, field, "must be the id of a credential, and only the daemon has them");
        return error_hint(error, "without the daemon, give the secret itself");
    }
    if (!validate_holder(holder, json_object(), connector->type, schema, side_name(side), error))
        return false;
    if (!connector->validate || connector->validate(config, error))
        return true;

    /* The connector's error names only its own key, so add the path to its config. */
    AUTO_FREE char *path = xasprintf("%s.%s.", side_name(side), connector->type);
    AUTO_FREE char *field = xasprintf("%s%s", path, error->field);
    AUTO_FREE char *message = xasprintf("%s%s", *error->field ? path : "", error->message);

    text_copy(error->field, sizeof error->field, *error->field ? field : "");
    text_copy(error->message, sizeof error->message, message);
    return false;
}

json_t *pipeline_schema(void)
{
    return json_loads(pipeline_schema_text, 0, NULL);
}

static json_t *shared_schema;

static void parse_shared_schema(void)
{
    shared_schema = pipeline_schema();
}

bool pipeline_validate_shape(const json_t *pipeline, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, parse_shared_schema);
    if (!json_is_object(pipeline))
        return error_invalid(error, "", "a pipeline must be a JSON object");
    return schema_check(shared_schema, pipeline, "", error) &&
           (!json_text(pipeline, "id") || pipeline_validate_id(json_text(pipeline, "id"), error)) &&
           validate_labels(json_object_get(pipeline, "labels"), error) &&
           schedules_validate(pipeline, error) &&
           validate_time_ranges(json_object_get(pipeline, "streams"), error);
}

static bool names_fields(const json_t *selection)
{
    for (size_t i = 0; i < json_array_size(selection); i++)
        if (json_object_get(json_array_get(selection, i), "fields") ||
            json_object_get(json_array_get(selection, i), "exclude_fields"))
            return true;
    return false;
}

bool pipeline_validate_streams(json_t *pipeline, const json_t *before, struct error *error)
{
    const struct source *source = resolve_source(pipeline, error);

    if (!source || connector_is_placeholder(&source->connector))
        return source;

    const json_t *config = pipeline_config(pipeline, SIDE_SOURCE);
    const json_t *selection = json_object_get(pipeline, "streams");
    AUTO_JSON json_t *discovered = source->discover(&source->connector, config, error);
    struct known_fields known = {0};
    AUTO_JSON json_t *shapes = source->field_shapes && names_fields(selection)
                                   ? source->field_shapes(config, &known.is_complete)
                                   : NULL;

    known.shapes = shapes;
    tidy_stream_names(pipeline, discovered);
    if (!discovered ||
        !catalog_check(discovered, selection, json_object_get(before, "streams"), &known, error))
        return false;

    struct catalog *catalog = catalog_of_pipeline(discovered, pipeline, error);
    bool is_valid = catalog != NULL;

    catalog_free(catalog);
    return is_valid;
}

/* Only the SQL destinations keep history. */
static bool validate_history(const json_t *pipeline, struct error *error)
{
    const json_t *streams = json_object_get(pipeline, "streams");

    for (size_t i = 0; i < json_array_size(streams); i++) {
        if (!json_flag_or(json_array_get(streams, i), "history", false))
            continue;

        const struct destination *destination = resolve_destination(pipeline, error);
        AUTO_FREE char *field = xasprintf("streams[%zu].history", i);

        if (!destination || destination->dialect)
            return destination;
        error_invalid(error, field, "the destination %s keeps no history",
                      destination->connector.type);
        return error_hint(error, "leave it out, or sync into postgres or sqlite");
    }
    return true;
}

bool pipeline_validate_edit(json_t *pipeline, const json_t *before, struct error *error)
{
    tidy_document(pipeline);
    if (!pipeline_validate_shape(pipeline, error) ||
        !pipeline_validate_side(pipeline, SIDE_SOURCE, error) ||
        !pipeline_validate_side(pipeline, SIDE_DESTINATION, error) ||
        !validate_history(pipeline, error))
        return false;
    return (!tidy_names_streams(pipeline) && json_flag_or(pipeline, "default_streams", true)) ||
           pipeline_validate_streams(pipeline, before, error);
}

bool pipeline_validate(json_t *pipeline, struct error *error)
{
    return pipeline_validate_edit(pipeline, NULL, error);
}

bool credential_validate(json_t *credential, struct error *error)
{
    if (!json_is_object(credential))
        return error_invalid(error, "", "a credential must be a JSON object");
    tidy_document(credential);

    const struct connector *connector = resolve_either(json_text(credential, "type"), error);

    if (!connector || !pipeline_validate_id(json_text(credential, "id"), error))
        return false;

    AUTO_JSON json_t *schema = connector_config_schema(connector);

    json_object_del(schema, "required");
    json_object_set_new(schema, "minProperties", json_integer(1));

    AUTO_JSON json_t *pipeline = pipeline_schema();
    json_t *properties =
        json_pack("{s{} sO}", "id", "labels", json_at(pipeline, "properties.labels"));

    return validate_holder(credential, properties, connector->type, schema, "", error) &&
           validate_labels(json_object_get(credential, "labels"), error);
}

bool pipeline_fill_credential(json_t *pipeline, enum side side, const json_t *credential,
                              struct error *error)
{
    const char *type = json_text_or(json_object_get(pipeline, side_name(side)), "type", "");
    AUTO_FREE char *field = xasprintf("%s.%s.credential_id", side_name(side), type);
    json_t *config = pipeline_config(pipeline, side);

    if (!text_equal(type, json_text(credential, "type")))
        return error_invalid(error, field, "the credential \"%s\" is for %s, not %s",
                             json_text_or(credential, "id", ""),
                             json_text_or(credential, "type", ""), type);

    AUTO_JSON json_t *keys = json_deep_copy(json_object_get(credential, type));
    const char *key;
    json_t *value;

    json_object_foreach (keys, key, value)
        if (json_object_get(config, key) && !json_equal(json_object_get(config, key), value))
            return error_invalid(error, field, "%s is set both here and in the credential \"%s\"",
                                 key, json_text_or(credential, "id", ""));
    json_object_del(config, "credential_id");
    json_object_update(config, keys);
    return true;
}
