/* Command lines, and the order in which flags, a file and the environment make up a pipeline. */
#include "common/cli/pipeline_flags.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/registry_cli.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { MOST_WORDS = 16 };

static const char *const variables[] = {"STRIPE_API_KEY", "POSTGRES_URL", "DATABASE_URL",
                                        "RATE_LIMIT"};
/* A command's handler takes no context. */
static json_t *pipeline;
static struct error error;

static int apply(struct invocation *invocation)
{
    json_object_set_new(pipeline, "id", json_string(invocation->arguments[0]));
    return pipeline_flags_apply(invocation, pipeline, &error) ? 0 : 1;
}

static const struct flag flags[] = {PIPELINE_FLAGS, {0}};
static const struct flag global_flags[] = {{"output", "FORMAT", "", NULL, 'o'}, {0}};
static const struct program program = {"test", "", .flags = global_flags};
static const struct command create = {
    .name = "pipeline create", .most_arguments = 1, .flags = flags, .run = apply};
REGISTER_COMMAND(create);

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = text_replace_char(text, '\'', '"');

    return must_allocate(json_loads(copy, JSON_DECODE_ANY, NULL));
}

/* Runs a command line as a shell would, with NAME=VALUE words first, on the pipeline `file`. */
static int run(const char *line, const char *file)
{
    AUTO_FREE char *copy = xstrdup(line);
    char *words[MOST_WORDS] = {"test"};
    int count = 1;

    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
        if (*word < 'A' || *word > 'Z') {
            words[count++] = word;
            continue;
        }
        const char *name = strsep(&word, "=");

        setenv(name, word, 1);
    }
    json_decref(pipeline);
    pipeline = parse(file);
    return program_run(&program, count, words);
}

static void expect(const char *path, const char *wanted)
{
    AUTO_JSON json_t *value = parse(wanted);
    AUTO_FREE char *found = json_compact(json_at(pipeline, path));

    if (!json_equal(value, json_at(pipeline, path) ? json_at(pipeline, path) : json_null()))
        fail_msg("%s is %s, not %s", path, found, wanted);
}

static void flags_go_anywhere_and_the_last_one_wins(void **state)
{
    (void)state;
    assert_int_equal(
        run("-o json pipeline -ojson create --sqlite-path a.db --sqlite-path=b=c.db -- -id", "{}"),
        0);
    expect("id", "'-id'");
    expect("destination", "{'type': 'sqlite', 'sqlite': {'path': 'b=c.db'}}");
    expect("source", "null");
}

static void bad_usage_is_status_2(void **state)
{
    static const char *const lines[] = {"pipeline craete", "pipeline create a b",
                                        "pipeline create --stream a", "pipeline create --streams",
                                        "pipeline create --streams \xff"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_int_equal(run(lines[i], "{}"), 2);
}

static void the_environment_alone_makes_a_pipeline(void **state)
{
    (void)state;
    assert_int_equal(
        run("STRIPE_API_KEY=k POSTGRES_URL=p DATABASE_URL=d RATE_LIMIT=2.5 pipeline create", "{}"),
        0);
    expect("source", "{'type': 'stripe', 'stripe': {'api_key': 'k', 'rate_limit': 2.5}}");
    expect("destination", "{'type': 'postgres', 'postgres': {'url': 'p', 'schema': 'stripe'}}");

    assert_int_equal(
        run("POSTGRES_URL= DATABASE_URL=d RATE_LIMIT=3 pipeline create --postgres-schema s", "{}"),
        0);
    expect("source", "null");
    expect("destination.postgres", "{'url': 'd', 'schema': 's'}");
}

static void the_environment_only_fills_what_is_absent(void **state)
{
    const char *line = "STRIPE_API_KEY=k POSTGRES_URL=p RATE_LIMIT=3 pipeline create";

    (void)state;
    assert_int_equal(
        run(line,
            "{'source': {'type': 'stripe', 'stripe': {'credential_id': 'c', 'rate_limit': 9}},"
            " 'destination': {'type': 'sqlite', 'sqlite': {'path': 'a'}}}"),
        0);
    expect("source.stripe", "{'credential_id': 'c', 'rate_limit': 9}");
    expect("destination", "{'type': 'sqlite', 'sqlite': {'path': 'a'}}");

    assert_int_equal(
        run(line, "{'source': {'type': 'stripe'}, 'destination': {'type': 'postgres'}}"), 0);
    expect("source.stripe", "{'api_key': 'k', 'rate_limit': 3}");
    expect("destination.postgres", "{'url': 'p'}");

    assert_int_equal(run(line, "{'source': 7, 'destination': {'type': 'postgres',"
                               " 'postgres': {'connection_string': 'c'}}}"),
                     0);
    expect("source", "7");
    expect("destination.postgres", "{'connection_string': 'c'}");
}

static void flags_override_the_file(void **state)
{
    const char *file = "{'source': {'type': 'stripe', 'stripe': {'credential_id': 'c'}},"
                       " 'destination': {'type': 'postgres',"
                       " 'postgres': {'connection_string': 'c', 'batch_size': 5}}}";

    (void)state;
    assert_int_equal(
        run("STRIPE_API_KEY=e pipeline create --stripe-api-key k --postgres-url u", file), 0);
    expect("source.stripe", "{'api_key': 'k'}");
    expect("destination.postgres", "{'url': 'u', 'batch_size': 5}");

    assert_int_equal(run("pipeline create --sqlite-path a", file), 0);
    expect("destination", "{'type': 'sqlite', 'sqlite': {'path': 'a'}}");
}

static void a_named_stream_keeps_the_fields_that_the_file_excludes(void **state)
{
    (void)state;
    assert_int_equal(run("pipeline create --streams a,,b, --streams a,c",
                         "{'streams': [{'name': 'z'}, {'name': 'b', 'exclude_fields': ['e']}]}"),
                     0);
    expect("streams", "[{'name': 'a'}, {'name': 'b', 'exclude_fields': ['e']}, {'name': 'c'}]");
}

static void contradictions_name_the_flag(void **state)
{
    static const char *const cases[][2] = {
        {"pipeline create --postgres-url u --sqlite-path a", "--sqlite-path"},
        {"pipeline create --sqlite-path a --postgres-schema s", "--postgres-schema"},
        {"pipeline create --stripe-api-key=", "--stripe-api-key"},
        {"pipeline create --streams ,", "--streams"},
        {"RATE_LIMIT=fast STRIPE_API_KEY=k pipeline create", "RATE_LIMIT"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(run(cases[i][0], "{}"), 1);
        assert_int_equal(error.kind, ERROR_INVALID);
        assert_non_null(strstr(error.message, cases[i][1]));
    }
    assert_int_equal(run("pipeline create", "[]"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_go_anywhere_and_the_last_one_wins),
        cmocka_unit_test(bad_usage_is_status_2),
        cmocka_unit_test(the_environment_alone_makes_a_pipeline),
        cmocka_unit_test(the_environment_only_fills_what_is_absent),
        cmocka_unit_test(flags_override_the_file),
        cmocka_unit_test(a_named_stream_keeps_the_fields_that_the_file_excludes),
        cmocka_unit_test(contradictions_name_the_flag),
    };

    connector_cli_set_list(builtin_clis);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
