#include "engine/schema.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "common/time_parse.h"
#include "engine/pattern.h"

#include <math.h>

static bool is_whole_number(const json_t *value)
{
    return json_is_number(value) && floor(json_number_value(value)) == json_number_value(value);
}

static bool has_type(const json_t *value, const char *type)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object",  [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "number", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",  [JSON_NULL] = "null",
    };

    return text_equal(type, names[json_typeof(value)]) ||
           (text_equal(type, "integer") && is_whole_number(value));
}

static bool check_type(const json_t *type, const json_t *value, const char *path,
                       struct error *error)
{
    bool matches = !type || has_type(value, json_string_value(type));

    for (size_t i = 0; i < json_array_size(type); i++)
        matches |= has_type(value, json_string_value(json_array_get(type, i)));
    if (matches)
        return true;

    AUTO_FREE char *expected = json_compact(type);

    return error_invalid(error, path, "must be of the JSON type %s", expected);
}

static bool check_enum(const json_t *choices, const json_t *value, const char *path,
                       struct error *error)
{
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (json_equal(json_array_get(choices, i), value))
            return true;
    if (!choices)
        return true;

    AUTO_FREE char *expected = json_compact(choices);

    return error_invalid(error, path, "must be one of %s", expected);
}

static bool check_bounds(const json_t *schema, const char *lowest, const char *highest, double size,
                         const char *unit, const char *path, struct error *error)
{
    if (size < json_number_or(schema, lowest, -INFINITY))
        return error_invalid(error, path, "must be at least %.15g%s",
                             json_number_or(schema, lowest, 0), unit);
    if (size > json_number_or(schema, highest, INFINITY))
        return error_invalid(error, path, "must be at most %.15g%s",
                             json_number_or(schema, highest, 0), unit);
    return true;
}

static bool check_number(const json_t *schema, double number, const char *path, struct error *error)
{
    if (number <= json_number_or(schema, "exclusiveMinimum", -INFINITY))
        return error_invalid(error, path, "must be above %.15g",
                             json_number_or(schema, "exclusiveMinimum", 0));
    return check_bounds(schema, "minimum", "maximum", number, "", path, error);
}

static bool check_time(const json_t *value, const char *path, struct error *error)
{
    AUTO_FREE char *text =
        json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
    int64_t seconds;

    return time_parse(text, &seconds) || json_is_real(value) ||
           error_invalid(error, path, "\"%.80s\" %s", text, time_problem(text));
}

static bool check_string(const json_t *schema, const json_t *value, const char *path,
                         struct error *error)
{
    const char *pattern = json_text(schema, "pattern"), *text = json_string_value(value);

    if (!check_bounds(schema, "minLength", "maxLength", (double)json_string_length(value),
                      " characters long", path, error))
        return false;
    if (!pattern || pattern_allows(pattern, text))
        return true;
    return error_invalid(error, path, "must %s %s",
                         json_text(schema, "x-expected") ? "be" : "match",
                         json_text_or(schema, "x-expected", pattern));
}

static bool refuse_key(json_t *properties, const char *key, const char *path, struct error *error)
{
    struct nearest nearest = {.typed = key};
    const char *name;
    json_t *schema;

    json_object_foreach (properties, name, schema)
        if (!json_text(schema, "x-refused"))
            nearest_offer(&nearest, name);
    error_invalid(error, path, "unknown key");
    return error_suggest(error, nearest_match(&nearest));
}

static char *path_of_key(const char *path, const char *key)
{
    return xasprintf("%s%s%s", path, *path ? "." : "", key);
}

/* A misspelt key is one mistake, and not also a missing key. */
static bool is_misspelt(const json_t *object, const json_t *properties, const char *wanted)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        struct nearest nearest = {.typed = key};

        nearest_offer(&nearest, wanted);
        if (!json_object_get(properties, key) && nearest_match(&nearest))
            return true;
    }
    return false;
}

static void check_members(const json_t *schema, const json_t *object, const char *path,
                          struct mistakes *mistakes)
{
    json_t *properties = json_object_get(schema, "properties"), *value;
    const json_t *others = json_object_get(schema, "additionalProperties");
    struct error error;
    const char *key;
    size_t i;

    json_object_foreach ((json_t *)object, key, value) {
        if (mistakes_are_full(mistakes))
            return;

        AUTO_FREE char *inner = path_of_key(path, key);
        const json_t *known = json_object_get(properties, key);

        if (known || !json_is_false(others))
            schema_find_mistakes(known ?: others, value, inner, mistakes);
        else if (!refuse_key(properties, key, inner, &error))
            mistakes_add(mistakes, &error);
    }
    json_array_foreach (json_object_get(schema, "required"), i, value) {
        key = json_string_value(value);
        /* The reference's specs list keys that have a default as required. */
        if (key && !json_object_get(object, key) &&
            !json_object_get(json_object_get(properties, key), "default") &&
            !(json_is_false(others) && is_misspelt(object, properties, key))) {
            AUTO_FREE char *inner = path_of_key(path, key);

            mistakes_invalid(mistakes, inner, "is missing");
        }
    }
}

static bool check_choices(const json_t *schema, const char *keyword, const json_t *value,
                          const char *path, struct error *error)
{
    json_t *choices = json_object_get(schema, keyword), *choice;
    struct error ignored;
    bool explained = false;
    size_t i;

    json_array_foreach (choices, i, choice) {
        /* The choice of the value's own type knows best what is wrong with it. */
        bool explains = check_type(json_object_get(choice, "type"), value, path, &ignored);

        if (schema_check(choice, value, path, explains ? error : &ignored))
            return true;
        explained |= explains;
    }
    if (!json_array_size(choices) || explained)
        return !explained;
    return error_invalid(error, path, "must be %s",
                         json_text_or(schema, "x-expected", "of another JSON type"));
}

/* All but the value's items and members. */
static bool check_itself(const json_t *schema, const json_t *value, const char *path,
                         struct error *error)
{
    if (json_text(schema, "x-refused"))
        return error_invalid(error, path, "%s", json_text(schema, "x-refused"));
    if (!check_type(json_object_get(schema, "type"), value, path, error) ||
        !check_enum(json_object_get(schema, "enum"), value, path, error) ||
        !check_choices(schema, "anyOf", value, path, error) ||
        !check_choices(schema, "oneOf", value, path, error))
        return false;
    if (json_flag_or(schema, "x-time", false) && !check_time(value, path, error))
        return false;
    if (json_is_number(value))
        return check_number(schema, json_number_value(value), path, error);
    if (json_is_string(value))
        return check_string(schema, value, path, error);
    if (json_is_array(value))
        return check_bounds(schema, "minItems", "maxItems", (double)json_array_size(value),
                            " item(s) long", path, error);
    return !json_is_object(value) ||
           check_bounds(schema, "minProperties", "maxProperties", (double)json_object_size(value),
                        " keys", path, error);
}

void schema_find_mistakes(const json_t *schema, const json_t *value, const char *path,
                          struct mistakes *mistakes)
{
    const json_t *unread = json_object_get(mistakes->unread, path);
    struct error error;

    /* An unread item would fail every choice of an anyOf, which knows nothing of it. */
    if (json_is_false(unread) ||
        (json_object_get(schema, "anyOf") && mistakes_touch(mistakes, path)))
        return;
    if (!(unread ? check_type(json_object_get(schema, "type"), value, path, &error)
                 : check_itself(schema, value, path, &error))) {
        mistakes_add(mistakes, &error);
        return;
    }
    if (json_is_object(value))
        check_members(schema, value, path, mistakes);
    for (size_t i = 0; i < json_array_size(value) && !mistakes_are_full(mistakes); i++) {
        AUTO_FREE char *inner = xasprintf("%s[%zu]", path, i);

        schema_find_mistakes(json_object_get(schema, "items"), json_array_get(value, i), inner,
                             mistakes);
    }
}

bool schema_check(const json_t *schema, const json_t *value, const char *path, struct error *error)
{
    AUTO_MISTAKES struct mistakes mistakes = {0};

    schema_find_mistakes(schema, value, path, &mistakes);
    return mistakes_none(&mistakes, error);
}
