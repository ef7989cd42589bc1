#include "common/cli/document.h"
#include "common/cli/yaml_text.h"
#include "connectors/registry_cli.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <unistd.h>

static bool read_saved(struct documents *documents, const char *text, struct error *error)
{
    char path[] = "/tmp/syncd-test-XXXXXX";
    int file = mkstemp(path);

    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    close(file);

    bool succeeded = documents_read(documents, path, error);

    unlink(path);
    return succeeded;
}

static void assert_reads_as(const char *text, const char *expected)
{
    AUTO_DOCUMENTS struct documents documents = {0};
    AUTO_BUFFER struct buffer all = {0};
    struct error error;

    if (!read_saved(&documents, text, &error))
        fail_msg("%s: %s", text, error.message);
    for (size_t i = 0; i < documents.count; i++) {
        AUTO_FREE char *json = json_compact(documents.items[i].value);

        buffer_add_text(&all, json);
    }
    for (char *quote = all.data; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(buffer_text(&all), expected);
}

static void assert_refused(const char *text, const char *phrase)
{
    AUTO_DOCUMENTS struct documents documents = {0};
    struct error error;

    assert_false(read_saved(&documents, text, &error));
    if (!strstr(error.message, phrase) || strstr(error.message, "sk_live"))
        fail_msg("%.200s: %s", text, error.message);
}

static void values_are_what_their_writer_meant(void **state)
{
    static const char *const cases[][2] = {
        {"a: [no, on, 0755, 0x1F, 1:30, 1_000, 2026-01-31, .inf, 99999999999999999999]",
         "{'a':['no','on','0755','0x1F','1:30','1_000','2026-01-31','.inf',"
         "'99999999999999999999']}"},
        {"a: [12, -1.5, true, FALSE, ~, '12', !!str true]",
         "{'a':[12,-1.5,true,false,null,'12','true']}"},
        {"on: 1\n2: null\n", "{'on':1,'2':null}"},
        {"\xEF\xBB\xBF---\r\na: |\r\n  b\r\n  c\r\n---\r\n# none\r\n---\r\n- d: 1\r\n- e: 2\r\n",
         "{'a':'b\\nc\\n'}{'d':1}{'e':2}"},
        {"- &x {a: 1, b: 2}\n- b: 3\n  <<: *x", "{'a':1,'b':2}{'b':3,'a':1}"},
        {"{\"a\": \"\\ud83d\\ude00\"}\n\t[{\"b\": 1}]\n", "{'a':'\xF0\x9F\x98\x80'}{'b':1}"},
        {"a: [{from_env: GIVEN}]\nlabels: {from_env: x}", "{'a':['12'],'labels':{'from_env':'x'}}"},
        {"", ""},
    };

    (void)state;
    setenv("GIVEN", "12", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_reads_as(cases[i][0], cases[i][1]);
}

static void a_refusal_has_the_line_and_no_secret(void **state)
{
    static const char *const cases[][2] = {
        {"a: 1\nb: 2\na: 3", ":3: the key \"a\" is given twice"},
        {"a:\n\tb: sk_live", ":2: not valid YAML"},
        {"a: 1\nb: \x01", ":2: not valid YAML"},
        {"a: 1\nb: !env sk_live", ":2: no tag"},
        {"a: &x [*x]", ":1: the alias"},
        {"a: &x 1\n---\nb: *x", ":3: the alias"},
        {"a: {{ sk_live }}", ":1: a key must be text"},
        {"a: \"sk_live\\0\"", ":1: text cannot hold a NUL"},
        {"a: 1\n<<: 2", ":2: << takes"},
        {"a: 1\n---\nsk_live", ":3: a pipeline or a credential must be"},
        {"a:\n  b: {from_env: ABSENT}", ":2: a.b: the environment variable ABSENT is not set"},
        {"a: {from_env: EMPTY}", "EMPTY is empty"},
        {"a: {from_file: /dev/null}", "/dev/null is empty"},
        {"a: {from_env: EMPTY, b: 1}", "and no more"},
        {"a: ${KEY}", "is not expanded"},
        {"{}\n{\"a\": 1,\n \"a\": 2}", ":3: not valid JSON: duplicate"},
        {"{}\n\n{\"a\": sk_live}", ":3: not valid JSON"},
    };

    (void)state;
    setenv("EMPTY", "", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void the_hint_for_bad_yaml_is_a_remedy(void **state)
{
    static const char *const cases[][2] = {
        {"a: [1, 2", "close each [ and {"},
        {"a: {b: 1,, }", "close each [ and {"},
        {"a: 1\nb: \"x\nc: 2", "close the quote that opens on line 2"},
        {"a: \"C:\\data\"", "put text that has a backslash in single quotes"},
        {"a:\n\tb: 1", "indent with spaces"},
        {"a: b: c", "indent with spaces"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_DOCUMENTS struct documents documents = {0};
        struct error error;

        assert_false(read_saved(&documents, cases[i][0], &error));
        if (strstr(error.hint, cases[i][1]) != error.hint)
            fail_msg("%s: %s", cases[i][0], error.hint);
    }
}

static void input_that_would_explode_is_refused(void **state)
{
    AUTO_BUFFER struct buffer wide = {0}, tall = {0}, deep = {0};

    (void)state;
    buffer_add_text(&wide, "a0: &a0 x\n");
    buffer_add_text(&tall, wide.data);
    for (int i = 0; i < 40; i++) {
        buffer_printf(&wide, "a%d: &a%d [*a%d, *a%d, *a%d]\n", i + 1, i + 1, i, i, i);
        buffer_printf(&tall, "a%d: &a%d [*a%d]\n", i + 1, i + 1, i);
    }
    assert_refused(wide.data, "aliases repeat more than");
    assert_refused(tall.data, ":33: values are nested");
    buffer_add_text(&deep, "a: ");
    for (int i = 0; i < 100000; i++)
        buffer_add_char(&deep, '[');
    assert_refused(deep.data, "nested more than 32");
    assert_refused(deep.data + strlen("a: "), "depth");
}

static void each_field_has_its_line(void **state)
{
    static const char *const texts[] = {
        "a: 1\n---\n- b: 1\n  c:\n  - d: 1\n  - e: 1\n    f: 1\n",
        "{\"a\": \"\\\\\\\"}\", \"z\": [null, -1e+3, {}, false]}\r\n[\n{\"b\": "
        "true,\n\"c\":\n[{},\n"
        "{\"e\": 1,\n\"f\": 1}]}]",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_DOCUMENTS struct documents documents = {0};
        struct error error;

        assert_true(read_saved(&documents, texts[i], &error));
        assert_int_equal(document_line(&documents.items[1], ""), 3);
        assert_int_equal(document_line(&documents.items[1], "c[1].f"), 7);
        assert_int_equal(document_line(&documents.items[1], "c[1].absent"), 6);
        assert_int_equal(document_line(&documents.items[1], "c[10]"), 4);
    }
}

static void what_is_written_reads_back_the_same(void **state)
{
    static const char *const pieces[] = {
        "",   " ", "\n", "\r",  "\t",   "1", "0",  ".", "e", "-",    "true",     "null",
        "~",  "#", ": ", "---", "<<",   "*", "&",  "!", "'", "\"",   "\xC2\x85", "\xE2\x80\xA8",
        "\\", "[", "{",  "|",   "\x1b", "%", "? ", ",", "a", "\x7f", "\xC3\xA9", "\xEF\xBB\xBF",
    };
    AUTO_JSON json_t *value = json_pack("{s[i f b n {} []]}", "others", 1, 2.0, false);
    AUTO_DOCUMENTS struct documents documents = {0};
    unsigned seed = 1;
    struct error error;

    (void)state;
    for (int i = 0; i < 3000; i++) {
        AUTO_BUFFER struct buffer text = {0};

        for (int j = 0; j <= i % 4; j++)
            buffer_add_text(&text, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
        json_object_set_new(value, buffer_text(&text), json_string(buffer_text(&text)));
    }
    AUTO_FREE char *yaml = yaml_text_write(value);

    assert_true(read_saved(&documents, yaml, &error));
    assert_true(json_equal(documents.items->value, value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_what_their_writer_meant),
        cmocka_unit_test(a_refusal_has_the_line_and_no_secret),
        cmocka_unit_test(the_hint_for_bad_yaml_is_a_remedy),
        cmocka_unit_test(input_that_would_explode_is_refused),
        cmocka_unit_test(each_field_has_its_line),
        cmocka_unit_test(what_is_written_reads_back_the_same),
    };

    json_init();
    connector_cli_set_list(builtin_clis);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
