#include "engine/pipeline.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "engine/schedule.h"
#include "engine/schema.h"
#include "engine/selection_check.h"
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

static bool validate_id(const char *id, struct error *error)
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

static void check_id_and_labels(const json_t *document, bool needs_id, struct mistakes *mistakes)
{
    const char *id = json_text(document, "id"), *key;
    struct error error;
    json_t *value;

    if ((id || needs_id) && !mistakes_touch(mistakes, "id") && !validate_id(id, &error))
        mistakes_add(mistakes, &error);
    json_object_foreach (json_object_get(document, "labels"), key, value)
        if (!*key || strlen(key) > 128 || !is_made_of(key, "_-./"))
            mistakes_invalid(mistakes, "labels",
                             "the name \"%.80s\" must be 1 to 128 letters, digits or _-./", key);
}

static void check_time_ranges(const json_t *streams, struct mistakes *mistakes)
{
    for (size_t i = 0; i < json_array_size(streams); i++) {
        const json_t *range = json_object_get(json_array_get(streams, i), "time_range");
        AUTO_FREE char *field = xasprintf("streams[%zu].time_range", i);

        if (!mistakes_touch(mistakes, field) &&
            json_time_or(range, "gte", 0) >= json_time_or(range, "lt", INT64_MAX))
            mistakes_invalid(mistakes, field, "gte must be before lt");
    }
}

/* Checks {"type": T, T: config}, and whichever other keys `properties` describes. */
static void check_holder(const json_t *holder, json_t *properties, const char *type, json_t *schema,
                         const char *path, struct mistakes *mistakes)
{
    AUTO_JSON json_t *outer = json_pack("{sb so s[s]}", "additionalProperties", false, "properties",
                                        properties, "required", type);

    json_object_set_new(properties, "type", json_object());
    json_object_set(properties, type, schema);
    schema_find_mistakes(outer, holder, path, mistakes);
}

/* The schema of a part of the connector's config. The caller owns it. */
static json_t *partial_schema(const struct connector *connector)
{
    json_t *schema = connector_config_schema(connector);

    json_object_del(schema, "required");
    return schema;
}

/* Removes the keys that are wrong or unread. Returns whether the config was whole. */
static bool keep_sound_keys(json_t *config, const char *path, const struct mistakes *mistakes)
{
    const char *key;
    json_t *value;
    void *next;

    if (!mistakes_touch(mistakes, path))
        return true;
    json_object_foreach_safe (config, next, key, value) {
        AUTO_FREE char *field = xasprintf("%s.%s", path, key);

        if (mistakes_touch(mistakes, field))
            json_object_del(config, key);
    }
    return false;
}

/* A connector stops at its first mistake, so it is asked again without that key. */
static void ask_connector(const struct connector *connector, json_t *config, bool is_whole,
                          const char *path, struct mistakes *mistakes)
{
    struct error error;

    for (; connector->validate && (is_whole || connector->validates_parts); is_whole = false) {
        if (connector->validate(config, &error))
            return;

        bool has_key = json_object_del(config, error.field) == 0;

        /* What it now misses may be a key that was taken away. */
        if (!has_key && !is_whole)
            return;
        if (*error.field) {
            AUTO_FREE char *field = xasprintf("%s.%s", path, error.field);
            AUTO_FREE char *message = xasprintf("%s.%s", path, error.message);

            text_copy(error.field, sizeof error.field, field);
            text_copy(error.message, sizeof error.message, message);
        }
        mistakes_add(mistakes, &error);
    }
}

static void check_side(json_t *pipeline, enum side side, bool lacks_credential,
                       struct mistakes *mistakes)
{
    json_t *holder = json_object_get(pipeline, side_name(side));
    struct error error;
    const struct connector *connector = resolve_connector(side, json_text(holder, "type"), &error);

    if (!connector) {
        mistakes_add(mistakes, &error);
        return;
    }
    json_t *config = pipeline_config(pipeline, side);
    AUTO_FREE char *path = xasprintf("%s.%s", side_name(side), connector->type);

    tidy_config(connector, config);
    if (json_object_del(config, "credential_id") == 0) {
        AUTO_FREE char *field = xasprintf("%s.credential_id", path);

        error_invalid(&error, field,
                      "must be the id of a credential, and only the daemon has them");
        error_hint(&error, "without the daemon, give the secret itself");
        mistakes_add(mistakes, &error);
        lacks_credential = true;
    }

    AUTO_JSON json_t *partial = lacks_credential ? partial_schema(connector) : NULL;

    check_holder(holder, json_object(), connector->type,
                 partial ?: connector_shared_schema(connector), side_name(side), mistakes);

    bool is_whole = keep_sound_keys(config, path, mistakes) && !lacks_credential;

    if (json_is_object(config))
        ask_connector(connector, config, is_whole, path, mistakes);
}

bool pipeline_validate_side(json_t *pipeline, enum side side, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};

    check_side(pipeline, side, false, &mistakes);
    return mistakes_none(&mistakes, error);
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

static void check_shape(const json_t *pipeline, struct mistakes *mistakes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, parse_shared_schema);
    if (!json_is_object(pipeline)) {
        mistakes_invalid(mistakes, "", "a pipeline must be a JSON object");
        return;
    }
    schema_find_mistakes(shared_schema, pipeline, "", mistakes);
    check_id_and_labels(pipeline, false, mistakes);
    schedules_find_mistakes(pipeline, mistakes);
    check_time_ranges(json_object_get(pipeline, "streams"), mistakes);
}

bool pipeline_validate_shape(const json_t *pipeline, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};

    check_shape(pipeline, &mistakes);
    return mistakes_none(&mistakes, error);
}

void pipeline_find_mistakes(json_t *pipeline, const struct pipeline_basis *basis,
                            struct mistakes *mistakes)
{
    tidy_document(pipeline);
    check_shape(pipeline, mistakes);
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        AUTO_FREE char *type = xasprintf("%s.type", side_name(side));

        if (json_at(pipeline, type) && !mistakes_touch(mistakes, type))
            check_side(pipeline, side, basis->lacks_credential[side], mistakes);
    }
    selection_find_mistakes(pipeline, basis->before, mistakes);
}

bool pipeline_validate_edit(json_t *pipeline, const json_t *before, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};

    pipeline_find_mistakes(pipeline, &(struct pipeline_basis){.before = before}, &mistakes);
    return mistakes_none(&mistakes, error);
}

bool pipeline_validate(json_t *pipeline, struct error *error)
{
    return pipeline_validate_edit(pipeline, NULL, error);
}

void credential_find_mistakes(json_t *credential, struct mistakes *mistakes)
{
    struct error error;
    const struct connector *connector = resolve_either(json_text(credential, "type"), &error);

    if (!json_is_object(credential)) {
        mistakes_invalid(mistakes, "", "a credential must be a JSON object");
        return;
    }
    tidy_document(credential);
    if (!connector)
        mistakes_add(mistakes, &error);
    check_id_and_labels(credential, true, mistakes);
    if (!connector)
        return;

    AUTO_JSON json_t *schema = partial_schema(connector), *pipeline = pipeline_schema();
    json_t *properties =
        json_pack("{s{} sO}", "id", "labels", json_at(pipeline, "properties.labels"));

    json_object_set_new(schema, "minProperties", json_integer(1));
    check_holder(credential, properties, connector->type, schema, "", mistakes);

    AUTO_JSON json_t *config = json_copy(json_object_get(credential, connector->type));

    keep_sound_keys(config, connector->type, mistakes);
    if (json_is_object(config))
        ask_connector(connector, config, false, connector->type, mistakes);
}

bool credential_validate(json_t *credential, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};

    credential_find_mistakes(credential, &mistakes);
    return mistakes_none(&mistakes, error);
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
