#include "connectors/stripe/catalog/openapi.h"

#include "common/buffer.h"
#include "common/file.h"
#include "common/json.h"
#include "common/json_scan.h"
#include "common/text.h"

#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

/* Each limit is many times what Stripe's descriptions need. */
enum {
    PATH_LIMIT = 10000,
    COMPONENT_LIMIT = 50000,
    LIST_LIMIT = 2000,
    FIELD_LIMIT = 1000,
    TOTAL_FIELD_LIMIT = 50000,
    TARGET_LIMIT = 100,
    REFERENCE_DEPTH = 16,
    REFERENCED_BYTES_LIMIT = 128 << 20,
    NAME_LIMIT = 200,
};

/* The text is scanned in place: a parsed tree would take ten times the time and memory. */
struct description {
    struct slice text;
    json_t *components; /* by reference: [offset, size] in the text */
    json_t *lists, *left_out;
    size_t fields, referenced_bytes;
    const char *problem; /* why the whole file is refused; or NULL */
};

static bool within(struct description *description, size_t count, size_t limit, const char *problem)
{
    if (count > limit && !description->problem)
        description->problem = problem;
    return !description->problem;
}

/*
 * Counts the bytes of a part that may be scanned repeatedly, to bound the time that a file takes.
 */
static bool may_scan(struct description *description, struct slice part)
{
    description->referenced_bytes += part.size;
    return within(description, description->referenced_bytes, REFERENCED_BYTES_LIMIT,
                  "its references add up to more than 128 MiB");
}

/* A copy of the string if it starts with a letter and has only `allowed` characters; else NULL. */
static char *plain_name(struct slice value, const char *allowed)
{
    AUTO_FREE char *text = value.size <= NAME_LIMIT ? slice_text(value) : NULL;

    return text && strspn(text, LETTERS) && !text[strspn(text, allowed)] ? xstrdup(text) : NULL;
}

/* The path with "{id}" for its variable. NULL if it has several, or is not a plain API path. */
static char *plain_path(const char *text)
{
    AUTO_BUFFER struct buffer path = {0};
    size_t variables = 0;

    if ((!text_starts_with(text, "/v1/") && !text_starts_with(text, "/v2/")) ||
        strlen(text) > NAME_LIMIT)
        return NULL;
    while (*text == '/') {
        bool variable = text[1] == '{';
        size_t size = strspn(text + 1 + variable, LETTERS DIGITS "_-");

        if (!size || (variable && (text[size + 2] != '}' || variables++)))
            return NULL;
        if (variable)
            buffer_add_text(&path, "/{id}");
        else
            buffer_add(&path, text, size + 1);
        text += size + (variable ? 3 : 1);
    }
    return *text ? NULL : buffer_take(&path);
}

static struct slice elements_of(struct slice array)
{
    return slice_is_array(array) ? slice_inside(array) : (struct slice){0};
}

static struct slice members_of(struct slice object)
{
    return slice_is_object(object) ? slice_inside(object) : (struct slice){0};
}

static void index_components(struct description *description, struct slice components,
                             const char *kind)
{
    struct slice rest = members_of(slice_get(components, kind)), key, value;

    while (slice_next_member(&rest, &key, &value) &&
           within(description, json_object_size(description->components), COMPONENT_LIMIT,
                  "it has more than 50,000 components")) {
        AUTO_FREE char *name = slice_text(key);
        AUTO_FREE char *reference = xasprintf("#/components/%s/%s", kind, name);

        json_object_set_new(description->components, reference,
                            json_pack("[II]", (json_int_t)(value.data - description->text.data),
                                      (json_int_t)value.size));
    }
}

/* What a "$ref" leads to, or the value itself. Nothing outside the file is ever opened. */
static struct slice follow(struct description *description, struct slice value)
{
    for (size_t depth = 0; within(description, depth, REFERENCE_DEPTH, "a $ref leads in a circle");
         depth++) {
        AUTO_FREE char *reference = slice_text(slice_get(value, "$ref"));

        if (!reference)
            return value;

        const json_t *place = json_object_get(description->components, reference);

        if (!place) {
            description->problem = "a $ref names something that is not among its components";
            break;
        }
        value.data = description->text.data + json_integer_value(json_array_get(place, 0));
        value.size = (size_t)json_integer_value(json_array_get(place, 1));
        may_scan(description, value);
    }
    return (struct slice){0};
}

/* Follows the NULL-terminated `keys` downwards, resolving each reference on the way. */
static struct slice descend(struct description *description, struct slice value,
                            const char *const *keys)
{
    for (; *keys; keys++)
        value = follow(description, slice_get(value, *keys));
    return value;
}

#define DESCEND(description, value, ...)                                                           \
    descend(description, value, (const char *const[]){__VA_ARGS__, NULL})

/* A schema's alternatives, for slice_next. A schema with none is its own only alternative. */
static struct slice choices_of(struct slice schema)
{
    struct slice any = elements_of(slice_get(schema, "anyOf"));
    struct slice one = elements_of(slice_get(schema, "oneOf"));

    return any.size ? any : one.size ? one : schema;
}

/* The value of the `object` field that a schema with these properties has. */
static struct slice tag_of(struct slice properties)
{
    struct slice rest = elements_of(slice_get(slice_get(properties, "object"), "enum")), tag;

    return slice_next(&rest, &tag) ? tag : (struct slice){0};
}

static const char *scalar_type(struct slice schema)
{
    static const char *const types[] = {"string", "integer", "number", "boolean"};
    struct slice type = slice_get(schema, "type");

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (slice_equals(type, types[i]))
            return types[i];
    return "json";
}

static const char *column_type(struct description *description, struct slice property)
{
    struct slice choices = choices_of(property), choice;
    const char *type = NULL;

    if (slice_get(property, "x-expansionResources").size)
        return "ref";
    while (slice_next(&choices, &choice)) {
        const char *next = scalar_type(follow(description, choice));

        if (type && !text_equal(type, next))
            return "json";
        type = next;
    }
    return type ? type : "json";
}

/* The kinds of object that a field holds, whole or as an id that can be expanded. */
static void add_targets(struct description *description, json_t *list, const char *field,
                        struct slice property)
{
    struct slice choices = choices_of(property), choice;
    AUTO_JSON json_t *objects = json_array();

    while (json_array_size(objects) < TARGET_LIMIT && slice_next(&choices, &choice)) {
        struct slice schema = follow(description, choice), member;
        struct slice members = choices_of(schema); /* an external_account is one of two kinds */

        while (json_array_size(objects) < TARGET_LIMIT && slice_next(&members, &member)) {
            struct slice properties = slice_get(follow(description, member), "properties");
            AUTO_FREE char *object = plain_name(tag_of(properties), LETTERS DIGITS "_.");

            if (object && slice_get(properties, "id").size && !json_contains_text(objects, object))
                json_array_append_new(objects, json_string(object));
        }
    }
    if (json_array_size(objects))
        json_object_set(json_child(list, "references"), field, objects);
}

static bool is_listed(struct slice array, const char *text)
{
    struct slice rest = elements_of(array), each;

    for (size_t i = 0; i < FIELD_LIMIT && slice_next(&rest, &each); i++)
        if (each.size == strlen(text) + 2 && slice_equals(each, text))
            return true;
    return false;
}

/* A field with an odd name gets no column, and is still in _raw_data. */
static void add_fields(struct description *description, json_t *list, struct slice schema)
{
    struct slice rest = members_of(slice_get(schema, "properties")), key, property;
    struct slice required = slice_get(schema, "required");
    json_t *columns = json_pack("{ss ss}", "id", "string", "object", "string");
    json_t *embeds = json_child(list, "embeds");

    json_object_set_new(list, "columns", columns);
    while (slice_next_member(&rest, &key, &property) &&
           within(description, json_object_size(columns), FIELD_LIMIT,
                  "an object has more than 1,000 fields") &&
           within(description, ++description->fields, TOTAL_FIELD_LIMIT,
                  "its lists have more than 50,000 fields in all")) {
        AUTO_FREE char *name = plain_name(key, LETTERS DIGITS "_");

        if (!name || json_object_get(columns, name))
            continue;
        json_object_set_new(columns, name, json_string(column_type(description, property)));
        add_targets(description, list, name, property);
        if (slice_equals(tag_of(slice_get(property, "properties")), "list") &&
            may_scan(description, required))
            json_object_set_new(embeds, name, json_boolean(!is_listed(required, name)));
    }
}

static bool takes_a_range(struct description *description, struct slice parameter)
{
    struct slice choices = choices_of(DESCEND(description, parameter, "schema")), choice;

    while (slice_next(&choices, &choice)) {
        struct slice bounds = slice_get(follow(description, choice), "properties");

        if (slice_get(bounds, "gte").size && slice_get(bounds, "lt").size)
            return true;
    }
    return false;
}

static void add_parameters(struct description *description, json_t *list, struct slice parameters)
{
    const char *cursor =
        text_starts_with(json_text(list, "path"), "/v2/") ? "limit" : "starting_after";
    json_t *required = json_object_get(list, "required");
    struct slice rest = elements_of(parameters), each;

    while (slice_next(&rest, &each)) {
        struct slice parameter = follow(description, each), name = slice_get(parameter, "name");

        if (!slice_equals(slice_get(parameter, "in"), "query"))
            continue;
        if (slice_equals(name, cursor))
            json_object_set_new(list, "paginated", json_true());
        if (slice_equals(name, "created") && takes_a_range(description, parameter))
            json_object_set_new(list, "created_filter", json_true());
        if (slice_is_true(slice_get(parameter, "required")) &&
            json_array_size(required) < FIELD_LIMIT) {
            AUTO_FREE char *plain = plain_name(name, LETTERS DIGITS "_");

            json_array_append_new(required, json_string(plain ? plain : "?"));
        }
    }
}

/* False if the list's objects have no id or no usable type name. */
static bool add_list(struct description *description, json_t *common, struct slice schema)
{
    struct slice properties = slice_get(schema, "properties");
    AUTO_FREE char *object = plain_name(tag_of(properties), LETTERS DIGITS "_.");

    if (!object || !slice_get(properties, "id").size)
        return false;

    json_t *list = json_copy(common);

    json_object_set_new(list, "object", json_string(object));
    add_fields(description, list, schema);
    json_array_append_new(description->lists, list);
    return within(description, json_array_size(description->lists), LIST_LIMIT,
                  "it has more than 2,000 lists");
}

static void read_path(struct description *description, struct slice key, struct slice item)
{
    struct slice operation = slice_get(item, "get"), choice;
    struct slice page = DESCEND(description, operation, "responses", "200", "content",
                                "application/json", "schema", "properties");
    struct slice choices = choices_of(DESCEND(description, page, "data", "items"));

    if (!choices.size || slice_equals(tag_of(page), "search_result"))
        return;

    AUTO_FREE char *given = slice_text(key);
    AUTO_FREE char *path = plain_path(given);

    if (!path) {
        json_object_set_new(description->left_out, given, json_string("its path cannot be used"));
        return;
    }
    AUTO_JSON json_t *common =
        json_pack("{ss sb s[]}", "path", path, "deprecated",
                  slice_is_true(slice_get(operation, "deprecated")), "required");

    add_parameters(description, common, slice_get(item, "parameters"));
    add_parameters(description, common, slice_get(operation, "parameters"));
    while (!description->problem && slice_next(&choices, &choice))
        if (!add_list(description, common, follow(description, choice)))
            json_object_set_new(description->left_out, path,
                                json_string("its objects have no id, or no plain name"));
}

/* Matches versions such as 2026-12-16.endive. Strict, because the version goes into a header. */
static bool is_version(const char *text)
{
    for (const char *shape = "0000-00-00"; *shape; shape++, text++)
        if (*shape == '-' ? *text != '-' : !strspn(text, DIGITS))
            return false;

    size_t name = *text == '.' ? strspn(text + 1, LETTERS) : 0;

    return !*text || (name && name < 50 && !text[name + 1]);
}

/* Returns the version, which the caller frees. */
static char *read_description(struct description *description)
{
    static const char *const keys[] = {"openapi", "info", "paths", "components"};
    struct slice parts[COUNT_OF(keys)], key, item;

    slice_pick(description->text, keys, parts, COUNT_OF(keys));

    AUTO_FREE char *format = slice_text(parts[0]);
    char *version = slice_text(slice_get(parts[1], "version"));
    struct slice paths = members_of(parts[2]);

    if (!format || !text_starts_with(format, "3."))
        description->problem = "it is not OpenAPI 3";
    else if (!version || !is_version(version))
        description->problem = "its info.version is not one of Stripe's API versions";
    index_components(description, parts[3], "schemas");
    index_components(description, parts[3], "parameters");
    index_components(description, parts[3], "responses");
    for (size_t count = 1; slice_next_member(&paths, &key, &item) &&
                           within(description, count, PATH_LIMIT, "it has more than 10,000 paths");
         count++)
        read_path(description, key, item);
    if (!description->problem && !json_array_size(description->lists))
        description->problem = "it has no list of objects under /v1/ or /v2/";
    return version;
}

json_t *openapi_read(const char *path, struct error *error)
{
    AUTO_FREE char *text = file_read_text(path, error);

    if (!text)
        return NULL;

    AUTO_JSON json_t *components = json_object();
    AUTO_JSON json_t *lists = json_array();
    AUTO_JSON json_t *left_out = json_object();
    struct description description = {.text = {text, strlen(text)},
                                      .components = components,
                                      .lists = lists,
                                      .left_out = left_out};
    AUTO_FREE char *version = NULL;

    if (scan_minify(text, &description.text.size))
        version = read_description(&description);
    else
        description.problem = "it is not JSON, or is cut short";
    if (!description.problem)
        return json_pack("{ss sO sO}", "version", version, "lists", lists, "left_out", left_out);
    error_set(error, ERROR_INVALID, "bad_description", "cannot use %s: %s", path,
              description.problem);
    error_hint(error, "give a spec3.json from github.com/stripe/openapi");
    return NULL;
}
