/*
 * The scanner, compared with jansson, and what works on its slices: filters and cells.
 * Input: a line of `fields`, a line of `exclude_fields`, and JSON.
 */
#include "tests/fuzz/fuzz.h"

#include "connectors/sheets/cell.h"
#include "engine/filter.h"

#include <sys/param.h>

static json_t *load(struct slice value)
{
    return json_loadb(value.data, value.size, JSON_DECODE_ANY, NULL);
}

static size_t depth_of(json_t *value)
{
    size_t deepest = 0, i;
    const char *key;
    json_t *inner;

    json_array_foreach (value, i, inner)
        deepest = MAX(deepest, depth_of(inner));
    json_object_foreach (value, key, inner)
        deepest = MAX(deepest, depth_of(inner));
    return deepest + (json_is_array(value) || json_is_object(value));
}

static void check_slices(struct slice value, const json_t *tree)
{
    struct slice rest = slice_inside(value), key, inner;
    AUTO_FREE char *text = slice_text(value);
    size_t count = 0;

    assert(text_equal(text, json_string_value(tree)) && (!text || slice_equals(value, text)));
    assert(slice_int_or(value, 7) == (json_is_integer(tree) ? json_integer_value(tree) : 7));
    assert(slice_is_true(value) == json_is_true(tree));
    while (slice_is_array(value) && slice_next(&rest, &inner))
        check_slices(inner, json_array_get(tree, count++));
    for (; slice_next_member(&rest, &key, &inner); count++) {
        AUTO_FREE char *name = slice_text(key);

        assert(slice_get(value, name).data == inner.data);
        check_slices(inner, json_object_get(tree, name));
    }
    assert(count == json_array_size(tree) + json_object_size(tree));
}

/* Whether `part` is `whole` with some members taken out, at any depth. */
static bool is_part_of(json_t *part, const json_t *whole)
{
    bool is_part = whole && json_typeof(part) == json_typeof(whole) &&
                   json_array_size(part) == json_array_size(whole);
    const char *key;
    json_t *inner;
    size_t i;

    json_array_foreach (part, i, inner)
        is_part = is_part && is_part_of(inner, json_array_get(whole, i));
    json_object_foreach (part, key, inner)
        is_part = is_part && is_part_of(inner, json_object_get(whole, key));
    return json_is_array(part) || json_is_object(part) ? is_part : json_equal(part, whole);
}

static json_t *paths_in(char *line)
{
    json_t *paths = *line ? json_array() : NULL;

    for (char *path; paths && (path = strsep(&line, ","));)
        if (*path)
            json_array_append_new(paths, json_lossy_string(path));
    return paths;
}

/* `tree` is NULL where jansson cannot hold the object. */
static void check_filter(struct slice object, json_t *tree, json_t *fields, json_t *excluded)
{
    struct field_filter *filter = filter_new(fields, excluded, "secret");
    AUTO_BUFFER struct buffer once = {0}, twice = {0};
    const char *key;
    json_t *each;
    size_t i;

    filter_narrow(filter, "lines.data", excluded, fields);
    filter_apply(filter, object, &once);
    assert(is_minified_json(once.data, once.size));
    filter_apply(filter, (struct slice){once.data, once.size}, &twice);
    assert(text_equal(once.data, twice.data));

    AUTO_JSON json_t *left = tree ? load((struct slice){once.data, once.size}) : NULL;

    assert(!tree || is_part_of(left, tree));
    assert(!json_object_get(tree, "id") || json_object_get(left, "id"));
    json_object_foreach (tree, key, each)
        if (!strchr(key, '.') && !text_equal(key, "secret"))
            assert(filter_keeps(filter, key) == (json_object_get(left, key) != NULL));
    json_array_foreach (excluded, i, each) {
        const char *path = json_string_value(each);

        assert(text_equal(path, "id") || path[strlen(path) - 1] == '.' || !json_at(left, path));
    }
    filter_free(filter);
}

/* A cell is never a formula, and what is read back from it compares as the value did. */
static void check_cell(struct slice value)
{
    AUTO_BUFFER struct buffer cell = {0}, written = {0}, read_back = {0};

    cell_add_value(&cell, value);
    assert(is_minified_json(cell.data, cell.size));

    struct slice entered = slice_get((struct slice){cell.data, cell.size}, "userEnteredValue");
    struct slice rest = slice_inside(entered), kind, content = {0};

    if (slice_next_member(&rest, &kind, &content))
        assert(slice_equals(kind, "stringValue") || slice_equals(kind, "numberValue"));
    assert(!rest.size);
    cell_add_member(&written, "name", value);
    cell_add_member(&read_back, "name", content);
    assert(text_equal(written.data, read_back.data));
}

/* The scanner takes what jansson cannot hold: huge numbers, NUL, lone surrogates, repeated keys. */
static bool is_beyond_jansson(const json_error_t *problem)
{
    enum json_error_code code = json_error_code(problem);

    return code == json_error_numeric_overflow || code == json_error_null_character ||
           code == json_error_null_byte_in_key || code == json_error_duplicate_key ||
           text_starts_with(problem->text, "invalid Unicode");
}

void fuzz(char *input, size_t size)
{
    char *text = input;
    AUTO_JSON json_t *fields = paths_in(next_line(&text)), *excluded = paths_in(next_line(&text));
    json_error_t problem;

    size -= (size_t)(text - input);

    AUTO_JSON json_t *tree =
        json_loadb(text, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    bool has_nul = strlen(text) != size; /* jansson overlooks one after a number or a word */

    if (!scan_minify(text, &size)) {
        assert(!tree || has_nul || depth_of(tree) > SCAN_DEPTH_LIMIT);
        return;
    }
    struct slice value = {text, size};

    assert(!has_nul && (tree || is_beyond_jansson(&problem)));
    assert(strlen(text) == size && is_minified_json(text, size));
    if (tree) {
        AUTO_JSON json_t *minified = load(value);

        assert(json_equal(minified, tree));
        check_slices(value, tree);
    }
    if (slice_is_object(value))
        check_filter(value, tree, fields, excluded);
    check_cell(value);
}
