/* The scanner, with jansson as the judge of random documents. */
#include "tests/unit/lib/engine/test_engine.h"

#include "common/buffer.h"
#include "common/json_scan.h"

#define PICK(seed, choices) ((choices)[random_below(seed, COUNT_OF(choices))])

static void add_space(struct buffer *text, unsigned short *seed)
{
    static const char *const spaces[] = {"", "", "", " ", "\t", "\n", "\r\n", "\n    "};

    buffer_add_text(text, PICK(seed, spaces));
}

/* Keys are made unique by a `suffix`. */
static void add_string(struct buffer *text, unsigned short *seed, size_t suffix)
{
    static const char *const pieces[] = {
        "a",
        "id",
        " ",
        ",",
        ":",
        "{",
        "}",
        "[",
        "]",
        "\x7f",
        "é",
        "日本",
        "😀",
        "\\\"",
        "\\\\",
        "\\/",
        "\\b",
        "\\f",
        "\\n",
        "\\r",
        "\\t",
        "\\u0041",
        "\\u001f",
        "\\u00e9",
        "\\u07FF",
        "\\u0800",
        "\\uffff",
        "\\ud83d\\uDE00",
        "\\udbff\\udfff",
    };

    buffer_add_char(text, '"');
    for (size_t count = random_below(seed, 6); count; count--)
        buffer_add_text(text, PICK(seed, pieces));
    if (suffix)
        buffer_printf(text, "%zu", suffix);
    buffer_add_char(text, '"');
}

static void add_value(struct buffer *text, unsigned short *seed, int depth)
{
    static const char *const scalars[] = {
        "null",
        "true",
        "false",
        "0",
        "-0",
        "7",
        "-12",
        "0.5",
        "-1.250",
        "1e3",
        "2E-2",
        "6.5e+10",
        "9223372036854775807",
        "-9223372036854775808",
    };
    size_t kind = random_below(seed, depth < 5 ? 4 : 2);

    add_space(text, seed);
    if (kind == 0) {
        buffer_add_text(text, PICK(seed, scalars));
    } else if (kind == 1) {
        add_string(text, seed, 0);
    } else {
        buffer_add_char(text, kind == 2 ? '[' : '{');
        for (size_t left = random_below(seed, 5); left; left--) {
            if (kind == 3) {
                add_space(text, seed);
                add_string(text, seed, left);
                add_space(text, seed);
                buffer_add_char(text, ':');
            }
            add_value(text, seed, depth + 1);
            buffer_add_text(text, left > 1 ? "," : "");
        }
        add_space(text, seed);
        buffer_add_char(text, kind == 2 ? ']' : '}');
    }
    add_space(text, seed);
}

/* NULL if it is refused. The copy has no spare room, so a sanitizer sees any read past its end. */
static char *minified(const char *text, size_t size)
{
    char *copy = memcpy(xcalloc(size + 1, 1), text, size);

    if (scan_minify(copy, &size)) {
        assert_int_equal(strlen(copy), size);
        return copy;
    }
    free(copy);
    return NULL;
}

static struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

static void assert_same_value(struct slice slice, json_t *expected)
{
    AUTO_JSON json_t *value = json_loadb(slice.data, slice.size, JSON_DECODE_ANY, NULL);
    AUTO_FREE char *text = slice_text(slice);
    struct slice rest = slice_inside(slice), key, inner;
    const char *name;
    json_t *member;
    size_t i;

    assert_true(json_equal(value, expected));
    assert_true(text_equal(text, json_string_value(expected)));
    assert_int_equal(slice_is_true(slice), json_is_true(expected));
    assert_int_equal(slice_int_or(slice, 99),
                     json_is_integer(expected) ? json_integer_value(expected) : 99);
    json_array_foreach (expected, i, member) {
        assert_true(slice_next(&rest, &inner));
        assert_same_value(inner, member);
    }
    json_object_foreach (expected, name, member) {
        AUTO_FREE char *longer = xasprintf("%sx", name);

        assert_true(slice_next_member(&rest, &key, &inner));
        assert_true(slice_equals(key, name));
        assert_false(slice_equals(key, longer));
        assert_ptr_equal(slice_get(slice, name).data, inner.data);
        assert_same_value(inner, member);
    }
    assert_false(slice_next(&rest, &inner));
    assert_int_equal(slice_get(slice, "absent").size, 0);
}

static void slices_of_random_documents_agree_with_jansson(void **state)
{
    unsigned short seed[3] = {1};

    (void)state;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER struct buffer text = {0};

        add_value(&text, seed, 0);

        AUTO_JSON json_t *expected = parsed(text.data);
        AUTO_FREE char *small = minified(text.data, text.size);

        assert_non_null(small);
        assert_same_value(slice_of(small), expected);
    }
}

static void mutate(struct buffer *text, unsigned short *seed)
{
    static const char bytes[] =
        "\"\\{}[],:-+.019eEudt \n\f\x1f\x80\xa0\xbf\xc0\xe0\xed\xf0\xf4\xff";
    size_t at = random_below(seed, text->size), kind = random_below(seed, 8);

    if (kind == 0) {
        buffer_truncate(text, at + 1);
    } else if (kind < 3 && text->size > 1) {
        memmove(text->data + at, text->data + at + 1, text->size - at);
        buffer_truncate(text, text->size - 1);
    } else {
        if (kind < 5) {
            buffer_add_char(text, ' ');
            memmove(text->data + at + 1, text->data + at, text->size - at - 1);
        }
        text->data[at] = bytes[random_below(seed, sizeof bytes - 1)];
    }
}

static bool is_stated_difference(const json_error_t *problem)
{
    enum json_error_code code = json_error_code(problem);

    return code == json_error_numeric_overflow || code == json_error_null_character ||
           code == json_error_null_byte_in_key ||
           text_starts_with(problem->text, "invalid Unicode");
}

static void mutated_documents_get_the_verdict_of_jansson(void **state)
{
    unsigned short seed[3] = {2};
    int verdicts[2] = {0};

    (void)state;
    for (int round = 0; round < 30000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        json_error_t problem;

        add_value(&text, seed, 2);
        for (size_t count = 1 + random_below(seed, 2); count; count--)
            mutate(&text, seed);

        AUTO_JSON json_t *expected = json_loadb(text.data, text.size, JSON_DECODE_ANY, &problem);
        AUTO_FREE char *small = minified(text.data, text.size);
        AUTO_JSON json_t *value = small ? json_loads(small, JSON_DECODE_ANY, NULL) : NULL;

        if (!expected && is_stated_difference(&problem))
            continue;
        if (expected ? !json_equal(value, expected) : small != NULL)
            fail_msg("round %d: %s", round, text.data);
        verdicts[expected != NULL]++;
    }
    assert_true(verdicts[false] > 3000 && verdicts[true] > 3000);
}

static void only_white_space_is_removed(void **state)
{
    static const char text[] = " { \"a b\" :\t[ 1.50 , 1e999,\r\n18446744073709551616 ] }\n";
    AUTO_FREE char *small = minified(text, strlen(text));

    (void)state;
    assert_string_equal(small, "{\"a b\":[1.50,1e999,18446744073709551616]}");
    assert_int_equal(slice_int_or(slice_of("18446744073709551616"), -1), -1);
}

static void nul_bytes_and_empty_text_are_refused(void **state)
{
    static const struct slice texts[] = {{"", 0}, {" ", 1}, {"1\0", 2}, {"\"\0\"", 3}, {"[\0]", 3}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *small = minified(texts[i].data, texts[i].size);

        assert_null(small);
    }
}

static void nul_and_lone_surrogates_pass_and_read_as_replacements(void **state)
{
    static const char *const cases[][2] = {
        {"\"a\\u0000b\"", "a\uFFFDb"},
        {"\"\\ud83d\"", "\uFFFD"},
        {"\"\\ude00\\ud83d\\n\"", "\uFFFD\uFFFD\n"},
        {"\"\\ud83d\\u0041\"", "\uFFFDA"},
        {"\"\\ud83d\\ud83d\\ude00\"", "\uFFFD😀"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *small = minified(cases[i][0], strlen(cases[i][0]));
        AUTO_FREE char *text = slice_text(slice_of(small));

        assert_string_equal(small, cases[i][0]);
        assert_string_equal(text, cases[i][1]);
    }
}

static void nesting_is_limited(void **state)
{
    static const size_t depths[] = {SCAN_DEPTH_LIMIT, SCAN_DEPTH_LIMIT + 1, 200000};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        AUTO_BUFFER struct buffer text = {0};

        for (size_t level = 0; level < depths[i]; level++)
            buffer_add_text(&text, level % 2 ? "{\"a\":" : "[");
        buffer_add_char(&text, '1');
        for (size_t level = depths[i]; level--;)
            buffer_add_char(&text, level % 2 ? '}' : ']');
        assert_int_equal(scan_minify(text.data, &text.size), depths[i] <= SCAN_DEPTH_LIMIT);
    }
}

static void several_keys_are_picked_at_once(void **state)
{
    static const char *const keys[] = {"b", NULL, "inner", "a"};
    struct slice values[COUNT_OF(keys)];

    (void)state;
    slice_pick(slice_of("{\"a\":1,\"c\":{\"inner\":2},\"b\":3}"), keys, values, COUNT_OF(keys));
    assert_int_equal(slice_int_or(values[0], 0), 3);
    assert_int_equal(values[1].size + values[2].size, 0);
    assert_int_equal(slice_int_or(values[3], 0), 1);
    assert_int_equal(slice_get(slice_of("[\"a\",1]"), "a").size, 0);
    assert_int_equal(slice_get(slice_of(NULL), "a").size, 0);
}

int test_scanner(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_of_random_documents_agree_with_jansson),
        cmocka_unit_test(mutated_documents_get_the_verdict_of_jansson),
        cmocka_unit_test(only_white_space_is_removed),
        cmocka_unit_test(nul_bytes_and_empty_text_are_refused),
        cmocka_unit_test(nul_and_lone_surrogates_pass_and_read_as_replacements),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(several_keys_are_picked_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
