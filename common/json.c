#include "common/json.h"
#include "common/time_parse.h"

#include "common/text.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

void json_init(void)
{
    json_set_alloc_funcs(xmalloc, free);
    json_object_seed(0);
}

const char *json_problem(json_error_t *problem)
{
    char *quote = strstr(problem->text, " near '");

    if (json_error_code(problem) == json_error_null_character)
        return "text cannot hold a NUL character";
    if (quote)
        *quote = '\0';
    return problem->text;
}

json_t *json_parse(const char *text, size_t size, const char *what, struct error *error)
{
    json_error_t problem;
    json_t *value = json_loadb(size ? text : "", size, JSON_REJECT_DUPLICATES, &problem);

    if (!value)
        error_set(error, ERROR_INVALID, "invalid_json",
                  "%s is not valid JSON: line %d, column %d: %s", what, problem.line,
                  problem.column, json_problem(&problem));
    return value;
}

size_t json_measure(const char *text, size_t size, size_t *deepest)
{
    size_t values = 0, depth = 0;
    bool quoted = false;

    *deepest = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += text[i] == '\\';
        } else if (text[i] == '[' || text[i] == '{') {
            values++;
            depth++;
            *deepest = MAX(*deepest, depth);
        } else if (text[i] == ']' || text[i] == '}') {
            depth -= depth > 0;
        } else {
            values += text[i] == ',';
        }
    }
    return values;
}

bool json_check_size(const char *text, size_t size, size_t most, const char *what,
                     struct error *error)
{
    size_t deepest, values = json_measure(text, size, &deepest);

    if (deepest > JSON_DEPTH_LIMIT)
        return error_set(error, ERROR_INVALID, "invalid_json",
                         "%s is nested past the limit on depth, which is %d", what,
                         JSON_DEPTH_LIMIT);
    return values <= most || error_set(error, ERROR_INVALID, "invalid_json",
                                       "%s has more than the limit of %s values", what,
                                       count_format((int64_t)most).text);
}

static int add_piece(const char *piece, size_t size, void *text)
{
    buffer_add(text, piece, size);
    return 0;
}

/* Not json_dumps, whose text is not for free() if a program has given jansson an allocator. */
static char *dump(const json_t *value, size_t flags)
{
    struct buffer text = {0};
    bool is_whole =
        json_dump_callback(value ? value : json_null(), add_piece, &text,
                           flags | JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) == 0;

    return must_allocate(is_whole ? buffer_take(&text) : NULL);
}

bool json_numbers_are_bounded(json_t *value, const char *but)
{
    const char *key;
    json_t *each;
    size_t i;

    json_object_foreach (value, key, each)
        if (!text_equal(key, but) && !json_numbers_are_bounded(each, but))
            return false;
    json_array_foreach (value, i, each)
        if (!json_numbers_are_bounded(each, but))
            return false;
    return fabs(json_number_value(value)) <= 1e15;
}

char *json_compact(const json_t *value)
{
    return dump(value, 0);
}

char *json_ascii(const json_t *value)
{
    return dump(value, JSON_ENSURE_ASCII);
}

json_t *json_lossy_string(const char *text)
{
    size_t size = strlen(text) + 1;
    AUTO_FREE char *valid = xmalloc(size);

    text_copy(valid, size, text);
    return json_string_nocheck(valid);
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char *json_text_or(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_text(object, key);

    return text ? text : otherwise;
}

int64_t json_int_or(const json_t *object, const char *key, int64_t otherwise)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_real(value) && fabs(json_real_value(value)) < 9e18)
        return (int64_t)json_real_value(value);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

double json_number_or(const json_t *object, const char *key, double otherwise)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : otherwise;
}

bool json_flag_or(const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);

    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

int64_t json_time_or(const json_t *object, const char *key, int64_t otherwise)
{
    const char *text = json_text(object, key);
    int64_t seconds;

    return text && time_parse(text, &seconds) ? seconds : json_int_or(object, key, otherwise);
}

json_t *json_at(const json_t *object, const char *path)
{
    size_t size = strcspn(path, ".");
    json_t *value = json_object_getn(object, path, size);

    return path[size] ? json_at(value, path + size + 1) : value;
}

json_t *json_child(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

void json_set_nonzero(json_t *object, const char *key, int64_t number)
{
    if (number)
        json_object_set_new(object, key, json_integer(number));
}

bool json_contains_text(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}

json_t *json_find_named(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_text(json_array_get(list, i), "name"), name))
            return json_array_get(list, i);
    return NULL;
}

void buffer_add_json(struct buffer *buffer, json_t *value)
{
    AUTO_FREE char *text = json_compact(value);

    buffer_add_text(buffer, text);
    json_decref(value);
}

bool json_differ_at(const json_t *one, const json_t *other, const char *key)
{
    const json_t *a = json_object_get(one, key), *b = json_object_get(other, key);

    return (a || b) && !json_equal(a, b);
}

json_t *typed_config(const json_t *holder)
{
    return json_object_get(holder, json_text_or(holder, "type", ""));
}

json_t *json_as_text(json_t *value)
{
    if (json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return json_sprintf("%.15g", json_real_value(value));
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    return json_incref(value);
}
