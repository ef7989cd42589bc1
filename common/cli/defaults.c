#include "common/cli/defaults.h"

#include "common/text.h"

bool defaults_is_document(const json_t *value)
{
    return json_object_get(value, "defaults") != NULL;
}

bool defaults_validate(const json_t *value, struct error *error)
{
    static const char *const own_keys[] = {"id", "extends", "defaults", "sync_state"};
    const json_t *defaults = json_object_get(value, "defaults"), *id = json_object_get(value, "id");

    if (!json_is_object(defaults) || json_object_size(value) > 1U + (id != NULL))
        return error_invalid(error, "defaults",
                             "must hold a pipeline's keys, with at most an id beside it");
    if (id && !json_string_length(id))
        return error_invalid(error, "id", "must be text");
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (json_object_get(defaults, own_keys[i]))
            return error_invalid(error, "defaults", "cannot have \"%s\"", own_keys[i]);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): documents are at most JSON_DEPTH_LIMIT deep
static void merge(json_t *into, const json_t *own)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)own, key, value) {
        if (json_is_null(value))
            json_object_del(into, key);
        else if (json_is_object(value) && json_is_object(json_object_get(into, key)))
            merge(json_object_get(into, key), value);
        else
            json_object_set_new(into, key, json_deep_copy(value));
    }
}

json_t *defaults_apply(const json_t *document, const json_t *own)
{
    static const char *const sides[] = {"source", "destination"};
    json_t *merged = json_deep_copy(json_object_get(document, "defaults"));

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const char *type = json_text(json_object_get(own, sides[i]), "type");
        const char *usual = json_text(json_object_get(merged, sides[i]), "type");

        if (type && usual && !text_equal(type, usual))
            json_object_del(merged, sides[i]);
    }
    merge(merged, own);
    json_object_del(merged, "extends");
    return merged;
}
