#include "common/cli/outline.h"

#include "common/text.h"

#include <string.h>

#define JSON_SPACE " \t\r\n"

static void note_line(struct outline *outline, size_t line)
{
    /* No error can name a longer field. */
    if (outline->field.size < 2 * sizeof outline->error->field)
        json_object_set_new(outline->lines, outline->field.data, json_integer((json_int_t)line));
}

void outline_enter_key(struct outline *outline, size_t parent, const char *key, size_t line)
{
    buffer_truncate(&outline->field, parent);
    buffer_printf(&outline->field, ".%s", key);
    note_line(outline, line);
}

void outline_enter_item(struct outline *outline, size_t parent, size_t index, size_t line)
{
    buffer_truncate(&outline->field, parent);
    buffer_printf(&outline->field, "[%zu]", index);
    note_line(outline, line);
}

bool outline_refuse(struct outline *outline, size_t line, const char *format, ...)
{
    FORMAT_ARGUMENTS(problem, format);
    return error_set(outline->error, ERROR_INVALID, "invalid_document", "%s:%zu: %s", outline->name,
                     line, problem.data);
}

bool outline_check_count(struct outline *outline, size_t count, size_t line)
{
    return count <= JSON_VALUE_LIMIT ||
           outline_refuse(outline, line, "the file has more than the limit of %s values",
                          count_format(JSON_VALUE_LIMIT).text);
}

bool outline_check_depth(struct outline *outline, size_t depth, size_t line)
{
    return depth <= JSON_DEPTH_LIMIT ||
           outline_refuse(outline, line, "values are nested more than %d deep", JSON_DEPTH_LIMIT);
}

struct cursor {
    const char *at;
    size_t line;
};

static void skip(struct cursor *cursor, const char *characters)
{
    for (; *cursor->at && strchr(characters, *cursor->at); cursor->at++)
        cursor->line += *cursor->at == '\n';
}

static void skip_scalar(struct cursor *cursor)
{
    if (*cursor->at != '"') {
        skip(cursor, "0123456789+-.Eaeflnrstu");
        return;
    }
    while (*++cursor->at != '"')
        cursor->at += *cursor->at == '\\';
    cursor->at++;
}

/* jansson keeps no positions, but it keeps the order, so a value is followed through its text. */
static bool trace(struct outline *outline, struct cursor *cursor, json_t *value, size_t depth)
{
    size_t parent = outline->field.size, index;
    const char *key;
    json_t *inner;

    skip(cursor, JSON_SPACE ":");
    if (!json_is_object(value) && !json_is_array(value)) {
        skip_scalar(cursor);
        return true;
    }
    if (!outline_check_depth(outline, depth + 1, cursor->line))
        return false;
    cursor->at++;
    json_object_foreach (value, key, inner) {
        skip(cursor, JSON_SPACE ",");
        outline_enter_key(outline, parent, key, cursor->line);
        skip_scalar(cursor);
        if (!trace(outline, cursor, inner, depth + 1))
            return false;
    }
    json_array_foreach (value, index, inner) {
        skip(cursor, JSON_SPACE ",");
        outline_enter_item(outline, parent, index, cursor->line);
        if (!trace(outline, cursor, inner, depth + 1))
            return false;
    }
    skip(cursor, JSON_SPACE);
    cursor->at++;
    return true;
}

bool outline_read_json(struct outline *outline, const char *text)
{
    struct cursor cursor = {text, 1};
    size_t deepest;

    /* The depth is checked later, where the line is known. */
    if (!outline_check_count(outline, json_measure(text, strlen(text), &deepest), 1))
        return false;
    for (skip(&cursor, JSON_SPACE); *cursor.at; skip(&cursor, JSON_SPACE)) {
        json_error_t problem;
        json_t *value =
            json_loads(cursor.at, JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &problem);

        if (!value)
            return outline_refuse(outline, cursor.line + (size_t)problem.line - 1,
                                  "not valid JSON: %s", json_problem(&problem));
        outline_enter_item(outline, 0, json_array_size(outline->values), cursor.line);
        json_array_append_new(outline->values, value);
        if (!trace(outline, &cursor, value, 0))
            return false;
    }
    return true;
}
