#include "engine/field_paths.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

#define ANY "*"

/*
 * The type of a value is an array of alternatives, each a shape's name or a JSON Schema. A scalar
 * has no alternatives. The fields of a value are an object of such arrays, by name.
 */

static void add_alternative(json_t *fields, const char *name, json_t *alternative)
{
    if (!json_object_get(fields, name))
        json_object_set_new(fields, name, json_array());

    json_t *alternatives = json_object_get(fields, name);

    if (alternative && (!json_is_string(alternative) ||
                        !json_contains_text(alternatives, json_string_value(alternative))))
        json_array_append(alternatives, alternative);
}

static void add_anything(json_t *fields)
{
    AUTO_JSON json_t *any = json_string(ANY);

    add_alternative(fields, ANY, any);
}

static void add_shape(json_t *fields, const char *shape)
{
    AUTO_FREE char *copy = xstrdup(shape);

    for (char *rest = copy, *inner; (inner = strsep(&rest, " "));) {
        const char *name = strsep(&inner, "=");

        add_alternative(fields, name, NULL);
        for (const char *each; (each = strsep(&inner, "|"));) {
            AUTO_JSON json_t *alternative = json_string(each);

            add_alternative(fields, name, alternative);
        }
    }
}

static bool is_scalar(const json_t *schema)
{
    const json_t *type = json_object_get(schema, "type");

    return type && !json_flag_or(schema, "x-expandable-reference", false) &&
           !text_equal(json_string_value(type), "object") && !json_contains_text(type, "object") &&
           !text_equal(json_string_value(type), "array") && !json_contains_text(type, "array");
}

static void add_schema(json_t *fields, const json_t *schema)
{
    json_t *properties = json_object_get(schema, "properties"), *inner;
    const char *name;

    if (json_is_object(json_object_get(schema, "items")))
        add_schema(fields, json_object_get(schema, "items"));
    else if (!json_object_size(properties) && !is_scalar(schema))
        add_anything(fields);
    json_object_foreach (properties, name, inner)
        add_alternative(fields, name, inner);
}

static json_t *fields_inside(const struct known_fields *known, const json_t *alternatives)
{
    json_t *fields = json_object(), *each;
    size_t i;

    json_array_foreach (alternatives, i, each)
        if (!json_is_string(each))
            add_schema(fields, each);
        else if (json_text(known->shapes, json_string_value(each)))
            add_shape(fields, json_text(known->shapes, json_string_value(each)));
        else
            add_anything(fields);
    return fields;
}

/* A field that the stream's shape lacks, such as the id of its parent, is in its schema. */
static json_t *top_fields(const struct known_fields *known, const json_t *stream)
{
    const char *kind = json_string_value(json_at(stream, "metadata.object"));
    json_t *fields = json_object();
    AUTO_JSON json_t *columns = json_object();

    if (kind && json_text(known->shapes, kind))
        add_shape(fields, json_text(known->shapes, kind));
    add_schema(columns, json_object_get(stream, "json_schema"));
    json_object_update_missing(fields, columns);
    return fields;
}

/* The path to a field of this name, one or two steps further in; or NULL. The caller frees it. */
static char *find_deeper(const struct known_fields *known, json_t *fields, const char *wanted,
                         int steps)
{
    const char *name;
    json_t *alternatives;

    json_object_foreach (fields, name, alternatives) {
        AUTO_JSON json_t *inner = fields_inside(known, alternatives);
        AUTO_FREE char *rest = steps > 1 ? find_deeper(known, inner, wanted, steps - 1)
                               : json_object_get(inner, wanted) ? xstrdup(wanted)
                                                                : NULL;

        if (rest)
            return xasprintf("%s.%s", name, rest);
    }
    return NULL;
}

/* The likely intended name, which the caller frees; or NULL. */
static char *suggest(const struct known_fields *known, json_t *fields, const char *name)
{
    struct nearest nearest = {.typed = name};
    const char *other;
    json_t *unused;
    char *deeper = NULL;

    json_object_foreach (fields, other, unused)
        nearest_offer(&nearest, other);
    if (nearest.distance <= (strlen(name) > 4 ? 2U : 1U))
        return xstrdup(nearest.best);
    for (int steps = 1; known->is_complete && !deeper && steps <= 2; steps++)
        deeper = find_deeper(known, fields, name, steps);
    return deeper || !known->is_complete ? deeper : xstrdup(nearest_match(&nearest));
}

struct path_check {
    const struct known_fields *known;
    const char *stream, *list, *path, *field;
};

/* `rest` is the end of the path, which must be among `fields`. */
static bool check_rest(const struct path_check *check, json_t *fields, const char *rest,
                       struct error *error)
{
    AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "."));
    const char *after = rest + strlen(name);
    const json_t *alternatives = json_object_get(fields, name);
    int above = (int)(rest - check->path);

    if (!alternatives && json_object_get(fields, ANY)) {
        alternatives = json_object_get(fields, ANY);
        /* A key of a map of scalars may have dots in it. */
        if (!json_array_size(alternatives) || json_contains_text(alternatives, ANY))
            return true;
    }
    if (alternatives) {
        AUTO_JSON json_t *inner =
            *after && !check->known->top_only ? fields_inside(check->known, alternatives) : NULL;

        return !inner || check_rest(check, inner, after + 1, error);
    }
    if (!json_object_size(fields))
        return error_invalid(error, check->field,
                             "%s has no field \"%s\" (in %s): \"%.*s\" has no fields inside it",
                             check->stream, check->path, check->list, above - 1, check->path);

    AUTO_FREE char *meant = suggest(check->known, fields, name);

    if (!meant && !check->known->is_complete)
        return true;

    AUTO_FREE char *question =
        meant ? xasprintf("; did you mean \"%.*s%s\"?", above, check->path, meant) : NULL;

    error_invalid(error, check->field, "%s has no field \"%.*s%s\" (in %s)%s", check->stream, above,
                  check->path, name, check->list, question ?: "");
    return error_hint(error, "if the source does send that field, give the stream "
                             "\"check_fields\": false");
}

static bool check_path(const struct path_check *check, const json_t *stream, const json_t *options,
                       struct error *error)
{
    static const char *const always_stored[] = {"id", "_account_id", "_updated_at"};
    const char *path = check->path;

    for (size_t i = 0; !check->known->top_only && i < COUNT_OF(always_stored); i++)
        if (text_equal(path, always_stored[i]))
            return text_equal(check->list, "fields") ||
                   error_invalid(error, check->field,
                                 "\"%s\" cannot be left out of %s (in %s): every row needs it",
                                 path, check->stream, check->list);
    if (!json_flag_or(options, "check_fields", true))
        return true;
    if (!check->known->top_only &&
        (*path == '.' || strchr(path, '*') || (*path && path[strlen(path) - 1] == '.'))) {
        error_invalid(error, check->field,
                      "\"%s\" (in %s) is not a path of field names joined by dots", path,
                      check->list);
        return error_hint(error, "a path has no wildcards: it covers all that is inside its field, "
                                 "and every element of an array");
    }
    AUTO_JSON json_t *fields = top_fields(check->known, stream);

    return !json_object_size(fields) || check_rest(check, fields, path, error);
}

bool field_paths_check(const json_t *stream, const json_t *options, const json_t *accepted,
                       const struct known_fields *known, const char *field, struct error *error)
{
    static const char *const lists[] = {"fields", "exclude_fields"};
    const char *kind = json_string_value(json_at(stream, "metadata.object"));
    struct known_fields own = *known;
    json_t *path;
    size_t i;

    own.is_complete = known->is_complete && kind && json_text(known->shapes, kind);
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        json_array_foreach (json_object_get(options, lists[list]), i, path) {
            struct path_check check = {&own, json_text(stream, "name"), lists[list],
                                       json_string_value(path), field};

            if (!json_contains_text(json_object_get(accepted, check.list), check.path) &&
                !check_path(&check, stream, options, error))
                return false;
        }
    return true;
}
