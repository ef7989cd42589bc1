/* Validating, redacting and restoring pipelines, against the built-in connectors' specs. */
#include "tests/unit/lib/engine/test_engine.h"

#include "engine/pipeline.h"
#include "engine/schema.h"
#include "engine/secrets.h"

/* Every secret here holds this word, which no message or redacted copy may. */
static const char secret[] = "hunter2";

/* clang-format off */
static const char pipeline_text[] = TEXT({"id": "billing",
    "source": {"type": "stripe", "stripe": {"api_key": "sk_test_hunter2"}},
    "destination": {"type": "postgres", "postgres": {"url": "postgres://me:hunter2@db/app"}}});

/* A schema, a value that passes, one that fails, and the message. */
static const char *const schema_cases[][4] = {
    {TEXT({"type": "integer"}), "2.0", "2.5", "x: must be of the JSON type \"integer\""},
    {TEXT({"type": ["string", "null"]}), "null", "false", "JSON type"},
    {TEXT({"enum": [1, "a"]}), "\"a\"", "\"hunter2\"", "one of [1,\"a\"]"},
    {TEXT({"minimum": 1}), "1", "0.5", "at least 1"},
    {TEXT({"exclusiveMinimum": 0}), "0.1", "0", "above 0"},
    {TEXT({"maximum": 1e12}), "1e12", "1000000000001", "at most 1000000000000"},
    {TEXT({"maxLength": 2}), "\"ab\"", "\"hunter2\"", "at most 2 characters"},
    {TEXT({"pattern": "^a+$"}), "\"aa\"", "\"hunter2\"", "must match ^a+$"},
    {TEXT({"x-time": true}), "\"2026-01-31\"", "\"01/02/2026\"", "year first"},
    {TEXT({"minItems": 1}), "[0]", "[]", "at least 1"},
    {TEXT({"items": {"maximum": 1}}), "[1]", "[1, 2]", "x[1]: "},
    {TEXT({"required": ["a", "b"], "properties": {"a": {"default": 1}}}), TEXT({"b": 1}), "{}",
     "x.b: is missing"},
    {TEXT({"additionalProperties": {"type": "string"}}), "{}", TEXT({"a": 1}), "x.a: "},
    {TEXT({"anyOf": [{"type": "null"}, {"type": "number", "maximum": 1}]}), "null", "2",
     "at most 1"},
    {TEXT({"oneOf": [{"type": "null"}], "x-expected": "nothing"}), "null", "2", "must be nothing"},
};

/* A change to the pipeline, the field at fault, and part of the message. */
static const char *const faults[][3] = {
    {TEXT({"id": "-1st"}), "id", "a letter"},
    {TEXT({"id": "ab"}), "id", "3 to 64"},
    {TEXT({"stream": []}), "stream", "nearest is \"streams\""},
    {TEXT({"labels": {"a b": "c"}}), "labels", "\"a b\""},
    {TEXT({"source": "sk_test_hunter2"}), "source", "object"},
    {TEXT({"source": {"type": "strip"}}), "source.type", "nearest is \"stripe\""},
    {TEXT({"source": {"stripe": "sk_test_hunter2"}}), "source.stripe", "object"},
    {TEXT({"source": {"stripe": {"apikey": "sk_test_hunter2"}}}), "source.stripe.apikey",
     "nearest is \"api_key\""},
    {TEXT({"source": {"stripe": {"api_key": "pk_test_hunter2"}}}), "source.stripe.api_key", "sk_"},
    {TEXT({"source": {"stripe": {"api_key": ["hunter2"]}}}), "source.stripe.api_key", "string"},
    {TEXT({"source": {"stripe": {"base_url": "http://me:hunter2@host"}}}), "source.stripe.base_url",
     "no user name"},
    {TEXT({"source": {"stripe": {"credential_id": "live"}}}), "source.stripe.credential_id",
     "daemon"},
    {TEXT({"destination": {"postgres": {"aws": {}}}}), "destination.postgres.aws.host", "missing"},
    {TEXT({"destination": {"postgres": {"url": "postgres://me:hunter2@db?ssl_mode=x"}}}),
     "url", "ssl_mode"},
    {TEXT({"streams": [{"name": "custmer"}]}), "streams[0]", "nearest is \"customer\""},
    {TEXT({"streams": [{"name": "customer", "feilds": ["id"]}]}), "streams[0].feilds",
     "\"fields\""},
    {TEXT({"streams": [{"name": "customer", "time_range": {"gte": "2026-02-01", "lt": 5}}]}),
     "streams[0].time_range", "before"},
};
/* clang-format on */

static void assert_invalid(const struct error *error, const char *message)
{
    assert_int_equal(error->kind, ERROR_INVALID);
    assert_holds(error->message, message);
    assert_null(strstr(error->message, secret));
    assert_null(strstr(error->hint, secret));
}

static void each_schema_keyword_is_enforced(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(schema_cases); i++) {
        AUTO_JSON json_t *schema = parsed(schema_cases[i][0]);
        AUTO_JSON json_t *good = parsed(schema_cases[i][1]);
        AUTO_JSON json_t *bad = parsed(schema_cases[i][2]);
        struct error error;

        assert_true(schema_check(schema, good, "x", &error));
        assert_false(schema_check(schema, bad, "x", &error));
        assert_invalid(&error, schema_cases[i][3]);
    }
}

static void a_fault_is_named_and_no_secret_is(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        AUTO_JSON json_t *pipeline = parsed(pipeline_text);
        AUTO_JSON json_t *change = parsed(faults[i][0]);
        struct error error;

        json_object_update_recursive(pipeline, change);
        if (pipeline_validate(pipeline, &error))
            fail_msg("accepted: %s", faults[i][0]);
        assert_holds(error.field, faults[i][1]);
        assert_invalid(&error, faults[i][2]);
    }
}

static json_t *pipeline_with(enum side side, const char *key, const char *value)
{
    json_t *pipeline = parsed(pipeline_text);

    json_object_set_new(pipeline_config(pipeline, side), key, json_string(value));
    return pipeline;
}

static void a_pasted_key_is_trimmed(void **state)
{
    AUTO_JSON json_t *pipeline = pipeline_with(SIDE_SOURCE, "api_key", " sk_test_hunter2\r\n");
    struct error error;

    (void)state;
    assert_true(pipeline_validate(pipeline, &error));
    assert_json(pipeline, pipeline_text);
}

static void a_credential_fills_a_side_of_its_type(void **state)
{
    AUTO_JSON json_t *credential = json_pack("{ss ss s{ss}}", "id", "live", "type", "stripe",
                                             "stripe", "api_key", "rk_hunter2");
    AUTO_JSON json_t *shown = secrets_redact(credential);
    AUTO_JSON json_t *pipeline = pipeline_with(SIDE_SOURCE, "credential_id", "live");
    struct error error;

    (void)state;
    assert_true(credential_validate(credential, &error));
    assert_json(json_at(shown, "stripe.api_key"), "\"" REDACTED "\"");
    assert_false(pipeline_fill_credential(pipeline, SIDE_DESTINATION, credential, &error));
    assert_invalid(&error, "is for stripe, not postgres");
    assert_false(pipeline_fill_credential(pipeline, SIDE_SOURCE, credential, &error));
    assert_invalid(&error, "api_key is set both");
    json_object_del(pipeline_config(pipeline, SIDE_SOURCE), "api_key");
    assert_true(pipeline_fill_credential(pipeline, SIDE_SOURCE, credential, &error));
    assert_true(json_equal(pipeline_config(pipeline, SIDE_SOURCE), json_at(credential, "stripe")));
}

static void a_password_is_hidden_anywhere_in_a_url_and_comes_back(void **state)
{
    static const char *const urls[][2] = {
        {"postgres://me@db:5432/app?sslmode=require", "postgres://me@db:5432/app?sslmode=require"},
        {"postgres://me:hunter2@db:5432/app", "postgres://me:" REDACTED "@db:5432/app"},
        {"postgres://:hunter2@[::1]/app", "postgres://:" REDACTED "@[::1]/app"},
        {"postgres://me:a@b:/=#hunter2@db", "postgres://me:" REDACTED "@db"},
        {"postgres://me:a?hunter2@db", REDACTED},
        {"postgres://db/app?user=me&password=hunter2", "postgres://db/app?" REDACTED},
        {"postgres://db/app?pass%77ord=hunter2", "postgres://db/app?" REDACTED},
        {"postgres://me:hunter2@db?sslpassword=hunter2", "postgres://me:" REDACTED "@db?" REDACTED},
        {"postgres://db/app?password=a@hunter2", REDACTED},
        {"postgres://db/app&password=hunter2", REDACTED},
        {"postgres://db/app;password=a@hunter2", REDACTED},
        {"host=db password=hunter2", REDACTED},
        {"password=hunter2://db", REDACTED},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        AUTO_JSON json_t *stored = pipeline_with(SIDE_DESTINATION, "url", urls[i][0]);
        AUTO_JSON json_t *shown = secrets_redact(stored);
        AUTO_FREE char *text = json_compact(shown);
        struct error error;

        assert_string_equal(json_text(pipeline_config(shown, SIDE_DESTINATION), "url"), urls[i][1]);
        assert_null(strstr(text, secret));
        assert_true(secrets_restore(shown, stored, &error));
        assert_true(json_equal(shown, stored));
    }
}

static void a_stored_password_does_not_follow_a_changed_url(void **state)
{
    AUTO_JSON json_t *stored = parsed(pipeline_text);
    AUTO_JSON json_t *shown = secrets_redact(stored);
    AUTO_JSON json_t *moved =
        pipeline_with(SIDE_DESTINATION, "url", "postgres://me:" REDACTED "@other/app");
    AUTO_JSON json_t *rotated = pipeline_with(SIDE_SOURCE, "api_key", "sk_test_new");
    struct error error;

    (void)state;
    assert_false(secrets_restore(moved, stored, &error));
    assert_invalid(&error, "destination.postgres.url");
    assert_false(secrets_restore(shown, NULL, &error));
    assert_invalid(&error, "source.stripe.api_key");
    assert_true(secrets_restore(rotated, stored, &error));
    assert_json(json_at(rotated, "source.stripe.api_key"), "\"sk_test_new\"");
}

static void an_unknown_key_is_taken_for_a_secret(void **state)
{
    AUTO_JSON json_t *pipeline = pipeline_with(SIDE_SOURCE, "token", secret);
    AUTO_JSON json_t *shown = secrets_redact(pipeline);

    (void)state;
    assert_json(json_at(shown, "source.stripe.token"), "\"" REDACTED "\"");
}

int test_pipelines(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_schema_keyword_is_enforced),
        cmocka_unit_test(a_fault_is_named_and_no_secret_is),
        cmocka_unit_test(a_pasted_key_is_trimmed),
        cmocka_unit_test(a_credential_fills_a_side_of_its_type),
        cmocka_unit_test(a_password_is_hidden_anywhere_in_a_url_and_comes_back),
        cmocka_unit_test(a_stored_password_does_not_follow_a_changed_url),
        cmocka_unit_test(an_unknown_key_is_taken_for_a_secret),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
