/* Stripe's own streams: adjusted defaults, paths that match nothing, secrets, and copies. */
#include "tests/unit/lib/engine/test_engine.h"

#include "connectors/stripe/catalog/resource.h"
#include "engine/catalog.h"
#include "engine/field_paths.h"
#include "engine/filter.h"

#define TOKEN "Dm43xiq1k0ywrRRjDoi8y1gkM"

/* clang-format off */
/* A selection, whose first stream gets the object, and what is stored of it. */
static const char *const filterings[][3] = {
    {TEXT([{"name": "apps_install"}]), TEXT({"id": "a", "auth_code": "c"}), TEXT({"id": "a"})},
    {TEXT([{"name": "apps_install"}]), TEXT({"auth_code": null}), TEXT({"auth_code": null})},
    {TEXT([{"name": "apps_install", "fields": ["auth_code"]}]),
     TEXT({"auth_code": "c"}), TEXT({"auth_code": "c"})},
    {TEXT([{"name": "terminal_configuration", "fields": ["wifi"]}]),
     TEXT({"wifi": {"personal_psk": {"password": "p", "ssid": "s"}}}),
     TEXT({"wifi": {"personal_psk": {"ssid": "s"}}})},
    {TEXT([{"name": "webhook_endpoint"}]),
     TEXT({"secret": "s", "metadata": {"secret": "kept"}}), TEXT({"metadata": {"secret": "kept"}})},
    {TEXT([{"name": "issuing_authorization"}]),
     TEXT({"card": {"object": "issuing.card", "number": "4242", "last4": "4242"}, "number": 1}),
     TEXT({"card": {"object": "issuing.card", "last4": "4242"}, "number": 1})},
    {TEXT([{"name": "event"}]),
     TEXT({"data": {"previous_attributes": {"auth_code": "old", "a": 1},
                    "object": {"object": "apps.install", "auth_code": "new"}}}),
     TEXT({"data": {"previous_attributes": {"a": 1}, "object": {"object": "apps.install"}}})},
    {TEXT([{"name": "event"}, {"name": "customer", "exclude_fields": ["email"]}]),
     TEXT({"data": {"object": {"object": "customer", "email": "e", "name": "n"},
                    "previous_attributes": {"email": "d"}}}),
     TEXT({"data": {"object": {"object": "customer", "name": "n"}, "previous_attributes": {}}})},
    {TEXT([{"name": "event"}, {"name": "customer", "exclude_fields": ["email"]}]),
     TEXT({"data": {"object": {"object": "account", "email": "e"}}}),
     TEXT({"data": {"object": {"object": "account", "email": "e"}}})},
    {TEXT([{"name": "event", "fields": ["data.object.email"]},
           {"name": "customer", "fields": ["name"], "enabled": false}]),
     TEXT({"data": {"object": {"id": "c", "object": "customer", "email": "e", "name": "n"}}}),
     TEXT({"data": {"object": {}}})},
    {TEXT([{"name": "charge", "expand": ["customer"]},
           {"name": "customer", "fields": ["email", "phone"], "exclude_fields": ["email"]}]),
     TEXT({"customer": {"object": "customer", "email": "e", "name": "n"}}),
     TEXT({"customer": {"object": "customer", "name": "n"}})},
    {TEXT([{"name": "subscription"}, {"name": "price", "exclude_fields": ["nickname"]}]),
     TEXT({"items": {"data": [{"price": {"object": "price", "nickname": "n"}}, null]}}),
     TEXT({"items": {"data": [{"price": {"object": "price"}}, null]}})},
    {TEXT([{"name": "invoice"}, {"name": "line_item", "enabled": false, "fields": ["amount"]}]),
     TEXT({"lines": {"data": [{"id": "l", "amount": 1, "description": "d"}]}}),
     TEXT({"lines": {"data": [{"id": "l", "amount": 1}]}})},
};

/* A string's JSON text, and what is stored of it; NULL if it is kept. */
static const char *const redactions[][2] = {
    {"https://a.test/?payment_intent=pi_1&payment_intent_client_secret=pi_1_secret_x&b=1#c",
     "https://a.test/?payment_intent=pi_1&payment_intent_client_secret=REDACTED&b=1#c"},
    {"app://pay?client_secret=any-thing%2Fat.all", "app://pay?client_secret=REDACTED"},
    {"https:\\/\\/a.test\\/?a=1\\u0026client_secret\\u003dx\\u0026b=2",
     "https:\\/\\/a.test\\/?a=1\\u0026client_secret\\u003dREDACTED\\u0026b=2"},
    {"https://a.test/?back=https%3A%2F%2Fb.test%3Fsetup_intent_client_secret%3Dx%26b%3D2&c=3",
     "https://a.test/?back=https%3A%2F%2Fb.test%3Fsetup_intent_client_secret%3DREDACTED%26b%3D2&c=3"},
    {"https://a.test/pay/seti_1_secret_x/done?s%3Dsrc_client_secret_y",
     "https://a.test/pay/seti_1_secret_REDACTED/done?s%3Dsrc_client_secret_REDACTED"},
    {"No such intent:\\npi_1_secret_" TOKEN ", sorry", "No such intent:\\npi_1_secret_REDACTED, sorry"},
    {"pi_day_secret_sale", NULL},
    {"https://a.test/api_top_secret_" TOKEN "?not_secret=1&client_secret=", NULL},
    {"_secret", NULL},
};

/* A stream's entry, and part of the error; NULL if it passes. */
static const char *const paths[][2] = {
    {TEXT({"name": "customer", "exclude_fields": ["address.line1", "shipping.address.city",
           "metadata.any.key", "invoice_settings.custom_fields.value", "default_source.last4"],
           "fields": ["id", "invoice_credit_balance.usd"]}), NULL},
    {TEXT({"name": "invoice", "exclude_fields": ["lines.data.metadata.x", "customer.email"]}), NULL},
    {TEXT({"name": "event", "exclude_fields": ["data.object.anything.at.all"]}), NULL},
    {TEXT({"name": "active_entitlement", "fields": ["customer"]}), NULL},
    {TEXT({"name": "price", "fields": ["currency_options.eur.unit_amount"]}), NULL},
    {TEXT({"name": "subscription", "exclude_fields": ["plan"], "check_fields": false}), NULL},
    {TEXT({"name": "customer", "exclude_fields": ["address.lin1"]}), "mean \"address.line1\""},
    {TEXT({"name": "customer", "fields": ["shipping.adress.city"]}), "mean \"shipping.address\""},
    {TEXT({"name": "customer", "exclude_fields": ["line1"]}), "mean \"address.line1\""},
    {TEXT({"name": "customer", "exclude_fields": ["phone_number"]}), "no field \"phone_number\""},
    {TEXT({"name": "customer", "exclude_fields": ["email.domain"]}), "\"email\" has no fields"},
    {TEXT({"name": "customer", "exclude_fields": ["address..city"]}), "no field \"address.\""},
    {TEXT({"name": "customer", "exclude_fields": ["metadata."]}), "is not a path"},
    {TEXT({"name": "customer", "exclude_fields": ["metadata.*"]}), "is not a path"},
    {TEXT({"name": "invoice", "exclude_fields": ["lines.description"]}), "lines.data.description"},
    {TEXT({"name": "price", "fields": ["currency_options.eur.unit_amont"]}), "eur.unit_amount"},
    {TEXT({"name": "customer", "exclude_fields": ["id"], "check_fields": false}), "cannot be left"},
    {TEXT({"name": "customer", "exclude_fields": ["_account_id"]}), "cannot be left"},
};
/* clang-format on */

static struct catalog *catalog_for(const char *pipeline_text, struct error *error)
{
    AUTO_JSON json_t *pipeline = parsed(pipeline_text);

    return catalog_of_pipeline(resources_builtin()->discovered, pipeline, error);
}

static struct catalog *selected(const char *selection_text)
{
    AUTO_FREE char *pipeline = xasprintf("{\"streams\": %s}", selection_text);
    struct error error;
    struct catalog *catalog = catalog_for(pipeline, &error);

    assert_non_null(catalog);
    return catalog;
}

/* What the first stream stores, which a second pass must leave as it is. */
static char *stored(const char *selection_text, const char *object)
{
    struct catalog *catalog = selected(selection_text);
    AUTO_BUFFER struct buffer again = {0};
    struct buffer out = {0};

    filter_apply(catalog->streams->filter, (struct slice){object, strlen(object)}, &out);
    filter_apply(catalog->streams->filter, (struct slice){out.data, out.size}, &again);
    assert_string_equal(out.data, again.data);
    catalog_free(catalog);
    return out.data;
}

static void secrets_and_exclusions_reach_every_copy(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(filterings); i++) {
        AUTO_JSON json_t *object = parsed(filterings[i][1]);
        AUTO_FREE char *text = json_compact(object);
        AUTO_FREE char *left_text = stored(filterings[i][0], text);
        AUTO_JSON json_t *left = parsed(left_text);

        assert_json(left, filterings[i][2]);
    }
}

static void secrets_are_taken_out_of_text(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(redactions); i++) {
        AUTO_FREE char *object = xasprintf("{\"a\":[\"%s\"]}", redactions[i][0]);
        AUTO_FREE char *expected =
            xasprintf("{\"a\":[\"%s\"]}", redactions[i][redactions[i][1] != NULL]);
        AUTO_FREE char *left = stored(TEXT([ {"name" : "payment_intent"} ]), object);
        AUTO_FREE char *asked =
            stored("[{\"name\": \"source\", \"fields\": [\"client_secret\", \"a\"]}]", object);

        assert_string_equal(left, expected);
        assert_string_equal(asked, object);
    }
}

static bool passes(const char *entry, const char *config_text, bool was_stored, struct error *error)
{
    AUTO_JSON json_t *selection = json_pack("[o]", parsed(entry));
    AUTO_JSON json_t *config = parsed(config_text);
    struct known_fields known = {0};
    AUTO_JSON json_t *shapes = resources_field_shapes(config, &known.is_complete);

    known.shapes = shapes;
    return catalog_check(resources_builtin()->discovered, selection, was_stored ? selection : NULL,
                         &known, error);
}

static void a_path_that_matches_nothing_is_refused(void **state)
{
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(passes(paths[i][0], "{}", false, &error), !paths[i][1]);
        if (paths[i][1])
            assert_holds(error.message, paths[i][1]);
        assert_true(passes(paths[i][0], "{}", true, &error));
    }
}

static void another_api_version_may_have_other_fields(void **state)
{
    static const char older[] = "{\"api_version\": \"2020-08-27\"}";
    struct error error;

    (void)state;
    assert_true(passes("{\"name\": \"invoice\", \"fields\": [\"charge\"]}", older, false, &error));
    assert_false(
        passes("{\"name\": \"customer\", \"fields\": [\"address.lin1\"]}", older, false, &error));
}

static void every_secret_path_names_a_field(void **state)
{
    json_t *stream;
    size_t i;

    (void)state;
    json_array_foreach (json_object_get(resources_builtin()->discovered, "streams"), i, stream) {
        AUTO_JSON json_t *entry = json_pack("{sO sO*}", "name", json_object_get(stream, "name"),
                                            "fields", json_at(stream, "metadata.secret_paths"));
        AUTO_FREE char *text = json_compact(entry);
        struct error error;

        if (json_object_get(entry, "fields") && !passes(text, "{}", false, &error))
            fail_msg("%s", error.message);
    }
}

static void entries_adjust_the_default_selection(void **state)
{
    struct error error;
    struct catalog *plain = catalog_for("{}", &error);
    struct catalog *catalog = catalog_for("{\"default_streams\": true, \"streams\": ["
                                          "{\"name\": \"customer\", \"backfill_limit\": 5},"
                                          "{\"name\": \"product\", \"enabled\": false},"
                                          "{\"name\": \"event\", \"enabled\": true}]}",
                                          &error);

    (void)state;
    assert_int_equal(catalog->count, plain->count);
    assert_null(catalog_find(catalog, "product"));
    assert_int_equal(json_int_or(catalog_find(catalog, "customer")->entry, "backfill_limit", 0), 5);
    for (size_t i = 0; i < catalog->count; i++)
        assert_int_equal(catalog->streams[i].named, text_equal(catalog->streams[i].name, "event"));
    assert_null(catalog_for("{\"default_streams\": false}", &error));
    assert_null(catalog_for("{\"streams\": [{\"name\": \"event\", \"enabled\": false}]}", &error));
    assert_holds(error.hint, "default_streams");
    catalog_free(plain);
    catalog_free(catalog);
}

static void only_streams_that_hold_copies_change_with_an_exclusion(void **state)
{
    struct error error;
    struct catalog *before = catalog_for("{}", &error);
    struct catalog *after = catalog_for("{\"default_streams\": true, \"streams\": ["
                                        "{\"name\": \"dispute\", \"exclude_fields\": []},"
                                        "{\"name\": \"tax_id\", \"exclude_fields\": [\"value\"]}]}",
                                        &error);

    (void)state;
    for (size_t i = 0; i < before->count; i++) {
        const struct stream *stream = &after->streams[i];
        bool holds = text_equal(stream->name, "customer");

        assert_int_equal(before->streams[i].copies_digest, 0);
        assert_int_equal(stream->copies_digest != 0, holds);
        assert_int_equal(filter_digest(stream->filter) != filter_digest(before->streams[i].filter),
                         holds || text_equal(stream->name, "tax_id"));
    }
    catalog_free(before);
    catalog_free(after);
}

int test_fields(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_and_exclusions_reach_every_copy),
        cmocka_unit_test(secrets_are_taken_out_of_text),
        cmocka_unit_test(a_path_that_matches_nothing_is_refused),
        cmocka_unit_test(another_api_version_may_have_other_fields),
        cmocka_unit_test(every_secret_path_names_a_field),
        cmocka_unit_test(entries_adjust_the_default_selection),
        cmocka_unit_test(only_streams_that_hold_copies_change_with_an_exclusion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
