/* Which streams, columns and fields a selection leaves. */
#include "tests/unit/lib/engine/test_engine.h"

#include "engine/catalog.h"
#include "engine/filter.h"

/* clang-format off */
static const char discovered_text[] = TEXT({"streams": [
    {"name": "invoice", "metadata": {"secret_field": "client_secret"},
     "json_schema": {"properties": {
        "id": {"type": "string"}, "_updated_at": {"type": "integer"},
        "client_secret": {"type": "string"}, "email": {"type": ["string", "null"]},
        "total": {"oneOf": [{"type": "null"}, {"type": "integer"}]}, "rate": {"type": "number"},
        "paid": {"type": "boolean"}, "lines": {"type": "array"},
        "customer": {"type": "string", "x-expandable-reference": true}}}},
    {"name": "line", "metadata": {"parent": "invoice", "embedded_at": "lines.data"}},
    {"name": "event", "metadata": {"default": false}}]});

/* A selection, an invoice, and what is stored of it. */
static const char *const filterings[][3] = {
    {TEXT([{"name": "invoice", "fields": ["a"]}]),
     TEXT({"b": 1, "id": "x", "a": {"b": []}, "ab": 2}), TEXT({"id": "x", "a": {"b": []}})},
    {TEXT([{"name": "invoice", "exclude_fields": ["id", "a", "b.c"]}]),
     TEXT({"a": 1, "id": "x", "b": {"c": 2}, "c": {"a": 3}}),
     TEXT({"id": "x", "b": {}, "c": {"a": 3}})},
    {TEXT([{"name": "invoice", "exclude_fields": ["a.b.c"]}]),
     TEXT({"a": [{"b": [[{"c": 1, "d": 2}], null]}, "c", {"b": 3}]}),
     TEXT({"a": [{"b": [[{"d": 2}], null]}, "c", {"b": 3}]})},
    {TEXT([{"name": "invoice", "fields": ["a.b", "c"], "exclude_fields": ["c.d"]}]),
     TEXT({"a": [{"b": 1, "x": 2}, {"x": 3}], "c": {"d": 4, "e": 5}}),
     TEXT({"a": [{"b": 1}, {}], "c": {"e": 5}})},
    {TEXT([{"name": "invoice", "fields": ["a", "a.b.c"]}]),
     TEXT({"a": {"b": {"c": 1, "d": 2}, "e": 3}}), TEXT({"a": {"b": {"c": 1, "d": 2}, "e": 3}})},
    {TEXT([{"name": "invoice", "fields": ["a.b.c", "a"]}]),
     TEXT({"a": {"b": {"c": 1, "d": 2}, "e": 3}}), TEXT({"a": {"b": {"c": 1, "d": 2}, "e": 3}})},
    {TEXT([{"name": "invoice", "exclude_fields": ["m.a.b", "m.c"]}]),
     TEXT({"m": {"a.b": 1, "a": 2, "a.c": 3, "c.d": 4, ".": 5}}),
     TEXT({"m": {"a": 2, "a.c": 3, "c.d": 4, ".": 5}})},
    {TEXT([{"name": "invoice", "fields": ["m.a.b", "m.c"]}]),
     TEXT({"m": {"a.b": 1, "a.c": 2, "c.d": 3}}), TEXT({"m": {"a.b": 1}})},
    {TEXT([{"name": "invoice"}]),
     TEXT({"client_secret": "s", "a": [{"client_secret": "s", "b": "client_secret"}]}),
     TEXT({"a": [{"b": "client_secret"}]})},
    {TEXT([{"name": "invoice", "fields": ["client_secret", "a"]}]),
     TEXT({"client_secret": "s", "a": {"client_secret": "s"}}),
     TEXT({"client_secret": "s", "a": {}})},
    {TEXT([{"name": "invoice", "fields": ["a", "a.b.client_secret"]}]),
     TEXT({"a": {"b": {"client_secret": "s"}}}), TEXT({"a": {"b": {"client_secret": "s"}}})},
    {TEXT([{"name": "invoice"}, {"name": "line", "exclude_fields": ["a"]}]),
     TEXT({"a": 1, "lines": {"data": [{"a": 2, "b": 3}], "a": 4}}),
     TEXT({"a": 1, "lines": {"data": [{"b": 3}], "a": 4}})},
    {TEXT([{"name": "line", "fields": ["a"]}, {"name": "invoice", "fields": ["lines"]}]),
     TEXT({"a": 1, "lines": {"data": [{"id": "l", "a": 2, "b": 3}], "url": "u"}}),
     TEXT({"lines": {"data": [{"id": "l", "a": 2}], "url": "u"}})},
    {TEXT([{"name": "invoice", "fields": ["total"]}, {"name": "line", "fields": ["a"]}]),
     TEXT({"total": 1, "lines": {"data": [{"a": 2}]}}), TEXT({"total": 1})},
    {TEXT([{"name": "invoice", "fields": ["lines.data.a", "lines.data.b"]},
           {"name": "line", "fields": ["b", "c"]}]),
     TEXT({"lines": {"data": [{"a": 1, "b": 2, "c": 3}]}}), TEXT({"lines": {"data": [{"b": 2}]}})},
};

static const char *const refusals[][2] = {
    {TEXT([{"name": "line"}, {"name": "invoices"}]),
     "streams[1]: unknown stream \"invoices\"; the nearest is \"invoice\""},
    {TEXT([{"name": "line"}, {"name": "line"}]), "\"line\" is listed twice"},
    {TEXT([{"name": "invoice", "exclude_fields": ["emial"]}]), "did you mean \"email\""},
    {TEXT([{"name": "invoice", "fields": ["custmer.name"]}]), "did you mean \"customer\""},
};
/* clang-format on */

static struct catalog *select_streams(const char *selection_text, struct error *error)
{
    AUTO_JSON json_t *discovered = parsed(discovered_text);
    AUTO_JSON json_t *selection = selection_text ? parsed(selection_text) : NULL;

    return catalog_new(discovered, selection, error);
}

static void only_wanted_fields_are_left(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(filterings); i++) {
        struct error error;
        struct catalog *catalog = select_streams(filterings[i][0], &error);
        AUTO_JSON json_t *object = parsed(filterings[i][1]);
        AUTO_FREE char *text = json_compact(object);
        AUTO_BUFFER struct buffer out = {0};

        assert_non_null(catalog);
        filter_apply(catalog_find(catalog, "invoice")->filter, (struct slice){text, strlen(text)},
                     &out);

        AUTO_JSON json_t *left = parsed(out.data);

        assert_json(left, filterings[i][2]);
        catalog_free(catalog);
    }
}

static void the_default_selection_has_typed_columns(void **state)
{
    static const struct column expected[] = {
        {"email", COLUMN_TEXT},   {"total", COLUMN_INTEGER}, {"rate", COLUMN_NUMBER},
        {"paid", COLUMN_BOOLEAN}, {"lines", COLUMN_JSON},    {"customer", COLUMN_REFERENCE},
    };
    struct error error;
    struct catalog *catalog = select_streams(NULL, &error);
    const struct stream *invoice = &catalog->streams[0];

    (void)state;
    assert_int_equal(catalog->count, 2);
    assert_null(catalog_find(catalog, "event"));
    assert_true(catalog_find(catalog, "line")->has_parent);
    assert_false(invoice->named || invoice->has_parent);
    assert_int_equal(invoice->column_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(invoice->columns[i].name, expected[i].name);
        assert_int_equal(invoice->columns[i].type, expected[i].type);
    }
    catalog_free(catalog);
}

static void a_named_stream_keeps_its_options(void **state)
{
    struct error error;
    struct catalog *catalog =
        select_streams("[{\"name\": \"event\", \"backfill_limit\": 5},"
                       " {\"name\": \"invoice\", \"fields\": [\"lines.url\"]}]",
                       &error);

    (void)state;
    assert_true(catalog->streams[0].named);
    assert_int_equal(json_int_or(catalog->streams[0].entry, "backfill_limit", 0), 5);
    assert_int_equal(catalog->streams[1].column_count, 1);
    assert_string_equal(catalog->streams[1].columns[0].name, "lines");
    catalog_free(catalog);
}

static void a_bad_selection_names_its_culprit(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        struct error error;

        assert_null(select_streams(refusals[i][0], &error));
        assert_int_equal(error.kind, ERROR_INVALID);
        assert_holds(error.message, refusals[i][1]);
    }
}

int test_catalogs(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_wanted_fields_are_left),
        cmocka_unit_test(the_default_selection_has_typed_columns),
        cmocka_unit_test(a_named_stream_keeps_its_options),
        cmocka_unit_test(a_bad_selection_names_its_culprit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
