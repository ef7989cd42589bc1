/* The same cases on SQLite and on the Postgres at $POSTGRES_URL. */
#include "tests/unit/lib/sql/test_destination_fixture.h"

#include "common/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIXTY_FOUR "a123456789b123456789c123456789d123456789e123456789f123456789g123"

static void test_a_value_of_the_wrong_type_gives_null(void **state)
{
    static const char *const cases[][3] = {
        {"order", "\"it's\"", "it's"},
        {"order", "7", "-"},
        {"order", "{}", "-"},
        {"amount", "9223372036854775807", "9223372036854775807"},
        {"amount", "-9223372036854775808", "-9223372036854775808"},
        {"amount", "9223372036854775808", "-"},
        {"amount", "-1e30", "-"},
        {"amount", "1.5", "-"},
        {"amount", "2.0", "2"},
        {"amount", "\"12\"", "-"},
        {"amount", "true", "-"},
        {"amount", "null", "-"},
        {"rate", "12.5", "12.5"},
        {"rate", "\"1\"", "-"},
        {"rate", "[1]", "-"},
        {"paid", "1", "-"},
        {"paid", "\"true\"", "-"},
        {"metadata", "[1]", "[1]"},
        {"metadata", "\"x\"", "\"x\""},
        {"metadata", "true", "true"},
        {"metadata", "null", "-"},
        {"customer", "\"cus_1\"", "cus_1"},
        {"customer", "{\"id\":\"cus_2\"}", "cus_2"},
        {"customer", "{}", "-"},
        {"customer", "5", "-"},
    };
    struct fixture *fixture = *state;

    runner_open(&fixture->first);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *fields = xasprintf("\"%s\":%s", cases[i][0], cases[i][1]);
        AUTO_FREE char *sql = xasprintf("SELECT \"%s\" FROM invoice", cases[i][0]);
        put(&fixture->first, KEY("in", 1), fields);
        assert_sql(fixture, sql, cases[i][2]);
    }
    put(&fixture->first, KEY("in", DAY), "\"paid\":true");
    assert_sql(fixture, "SELECT id FROM invoice WHERE paid AND _synced_at > _updated_at", "in");
}

static void expect_data(void *expected, const struct record *row)
{
    assert_non_null(strstr(row->data, expected));
    *(char *)expected = 0;
}

static void test_text_is_stored_as_it_is(void **state)
{
    static const char id[] = "a b/%'\"\\\té{list}$1";
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    AUTO_JSON json_t *ids = json_pack("[s]", id);
    char data[] = "\"metadata\":{\"a b\":[\"\\\\\",\" \\\" \"]}";

    runner_open(runner);
    put(runner, KEY(id, 1), data);
    assert_sql(fixture, "SELECT id FROM invoice", id);
    assert_true(runner->destination->read_rows(runner->handle, &runner->streams[INVOICES], "acct",
                                               ids, expect_data, data, &runner->error));
    assert_string_equal(data, "");
    put(runner, KEY(id, 1), NULL);
    assert_sql(fixture, "SELECT id FROM invoice", "");

    put(runner, KEY("in", 1),
        "\"order\":\"\\u0000 \\\\u0000 \\uD800 \\udc00 \\ud83c\\udf89 \\ud800\\ud83c\\udf89 "
        "\\\\\\u0000\"");
    assert_sql(fixture, "SELECT id FROM invoice", "in");
    if (fixture->postgres)
        assert_sql(fixture, "SELECT \"order\" FROM invoice",
                   "\uFFFD \\u0000 \uFFFD \uFFFD 🎉 \uFFFD🎉 \\\uFFFD");
}

static void test_a_row_edited_by_hand_is_read_back_as_a_record(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    AUTO_JSON json_t *ids = json_pack("[s]", "in");
    char data[] = "\"rate\":[1,2]";

    runner_open(runner);
    put(runner, KEY("in", 1), "");
    fixture_sql(fixture, "UPDATE invoice SET _raw_data = "
                         "'{\"id\": \"in\", \"_account_id\": \"acct\",\r\n\t\"rate\": [1,\n2]}'");
    assert_true(runner->destination->read_rows(runner->handle, &runner->streams[INVOICES], "acct",
                                               ids, expect_data, data, &runner->error));
    assert_string_equal(data, "");
}

static void test_names_may_differ_only_in_case(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;

    runner->columns[1].name = "ID";
    runner->columns[2].name = "Order";
    runner_open(runner);
    put(runner, KEY("in", 1), "\"order\":\"first\",\"ID\":7");
    runner->columns[3].name = "Metadata";
    runner->request.alter_tables = true;
    runner_open(runner);
    assert_sql(fixture, "SELECT id, \"order\" FROM invoice", "in|first");

    runner->streams[LINES].name = "Invoice";
    if (fixture->postgres)
        runner_open(runner);
    else
        assert_refused(runner_try_open(runner), runner->error, ERROR_INVALID, "invalid_config");
}

static void test_awkward_names_stay_distinct(void **state)
{
    static const char *const fields[] = {SIXTY_FOUR "x", SIXTY_FOUR "y", "xmin", "a'b.c", "q\"\\"};
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    AUTO_JSON json_t *ids = json_pack("[s]", "in");

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        runner->columns[i] = (struct column){fields[i], COLUMN_TEXT};
    runner->streams[INVOICES].name = SIXTY_FOUR "1";
    runner->streams[LINES].name = SIXTY_FOUR "2";
    runner_open(runner);
    put(runner, KEY("in", 1), "");
    runner->request.alter_tables = true;
    runner_open(runner);
    AUTO_FREE char *written = runner_rows(runner, INVOICES, "acct", ids);
    AUTO_FREE char *other = runner_rows(runner, LINES, "acct", ids);
    assert_string_equal(written, "in@1 ");
    assert_string_equal(other, "");
    runner->streams[LINES].name = "_pipelines";
    assert_refused(runner_try_open(runner), runner->error, ERROR_INVALID, "invalid_config");
}

static void test_an_identical_row_is_not_rewritten(void **state)
{
    static const char untouched[] = "SELECT count(*) FROM invoice WHERE _synced_at = _updated_at";
    struct fixture *fixture = *state;

    runner_open(&fixture->first);
    put(&fixture->first, KEY("in", 5), "\"amount\":1");
    fixture_sql(fixture, "UPDATE invoice SET _synced_at = _updated_at");
    put(&fixture->first, KEY("in", 5), "\"amount\":1");
    assert_sql(fixture, untouched, "1");
    put(&fixture->first, KEY("in", 5), "\"amount\":2");
    assert_sql(fixture, untouched, "0");
}

static void test_a_checkpoint_commits_with_its_rows_or_not_at_all(void **state)
{
    struct fixture *fixture = *state;
    struct draft draft = {.runner = &fixture->first};

    runner_open(&fixture->first);
    save(&fixture->first, "{\"a\": {\"n\": 1}, \"b\": 2, \"c\": \"x\"}");
    save(&fixture->first, "{\"a\": [], \"b\": null}");
    fixture_sql(fixture, "DROP TABLE line");
    draft_record(&draft, INVOICES, KEY("in", 1), "");
    draft_record(&draft, LINES, KEY("il", 1), "");
    draft.checkpoint = json_pack("{si}", "a", 3);
    assert_false(draft_try_write(&draft));
    assert_int_equal(fixture->first.error.kind, ERROR_TRANSIENT);
    assert_sql(fixture, "SELECT id FROM invoice", "");
    assert_checkpoint(&fixture->first, "{\"a\":[],\"c\":\"x\"}");
    fixture->second.request.owner.account_id = "acct_other";
    runner_open(&fixture->second);
    assert_checkpoint(&fixture->second, "{}");
}

static void test_an_earlier_runner_is_fenced(void **state)
{
    struct fixture *fixture = *state;
    struct runner *old = &fixture->first, *new = &fixture->second;

    old->request.owner.epoch = 7;
    runner_open(old);
    assert_true(new->destination->setup(&new->request, &new->error));
    put(old, KEY("kept", 1), "");
    runner_open(new);
    assert_refused(try_put(old, KEY("late", 1), ""), old->error, ERROR_FENCED, "fenced");
    assert_refused(runner_try_open(old), old->error, ERROR_FENCED, "fenced");
    put(new, KEY("next", 1), "");
    assert_sql(fixture, "SELECT id FROM invoice ORDER BY id", "kept\nnext");
    assert_sql(fixture, "SELECT epoch, checkpoint_number FROM _pipelines WHERE stream = 'invoice'",
               "8|2");
}

static void test_a_stream_has_one_owner(void **state)
{
    struct fixture *fixture = *state;
    struct runner *owner = &fixture->first, *rival = &fixture->second;
    struct record connected = {.account_id = "acct_connected", .id = "in", .stamp = 1};

    runner_open(owner);
    put(owner, connected, "");
    rival->request.owner.pipeline_id = "rival";
    assert_refused(runner_try_open(rival), rival->error, ERROR_BLOCKED, "stream_owned");
    assert_non_null(strstr(rival->error.message, "\"billing\""));
    rival->request.owner.account_id = "acct_other";
    runner_open(rival);
    put(rival, connected, "");

    AUTO_JSON json_t *owed = rival->destination->retry_owed(rival->handle, false, &rival->error);
    const json_t *cause = json_object_get(json_array_get(owed, 0), "error");

    assert_string_equal(json_text(cause, "code"), "stream_owned");
    fixture_sql(fixture, strstr(json_text(cause, "hint"), "DELETE"));
    json_decref(owed);
    owed = rival->destination->retry_owed(rival->handle, true, &rival->error);
    assert_int_equal(json_array_size(owed), 0);
    put(owner, connected, "");
    assert_sql(fixture, "SELECT pipeline_id, account_id FROM _owed", "billing|acct_connected");
}

static void test_a_stream_that_leaves_the_catalog_is_given_up(void **state)
{
    struct fixture *fixture = *state;

    fixture->second.request.owner.account_id = "acct_other";
    runner_open(&fixture->second);
    runner_open(&fixture->first);
    save(&fixture->first, "{\"invoice\": 1, \"line\": 2}");
    fixture->first.catalog.count = 1;
    runner_open(&fixture->first);
    assert_sql(fixture, "SELECT account_id FROM _pipelines WHERE stream = 'line'", "acct_other");
    assert_checkpoint(&fixture->first, "{\"invoice\":1}");
}

static void test_a_table_made_again_starts_afresh(void **state)
{
    struct fixture *fixture = *state;
    struct runner *loading = &fixture->first;

    runner_open(loading);
    put(loading, KEY("in", 9), NULL);
    save(loading, "{\"invoice\": 1, \"invoice.acct\": 2, \"invoices\": 3, \"line\": 4}");
    fixture_sql(fixture, "DROP TABLE invoice");
    fixture->second.request.owner =
        (struct owner){.pipeline_id = "other", .account_id = "acct_other"};
    runner_open(&fixture->second);
    assert_refused(try_put(loading, KEY("in", 1), ""), loading->error, ERROR_TRANSIENT,
                   "table_dropped");
    runner_open(loading);
    assert_checkpoint(loading, "{\"invoices\":3,\"line\":4}");
    put(loading, KEY("in", 1), "");
    assert_sql(fixture, "SELECT id FROM invoice", "in");
}

static void test_a_table_renamed_away_does_not_keep_the_parent_index(void **state)
{
    struct fixture *fixture = *state;

    runner_open(&fixture->first);
    fixture_sql(fixture, "ALTER TABLE line RENAME TO line_old");
    runner_open(&fixture->first);
    assert_sql(fixture,
               fixture->postgres
                   ? "SELECT tablename FROM pg_indexes WHERE indexname = '_line_by_parent' "
                     "AND schemaname = current_schema"
                   : "SELECT tbl_name FROM sqlite_schema WHERE name = '_line_by_parent'",
               "line");
}

static void test_a_table_with_rows_gets_new_columns(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;

    runner->streams[INVOICES].column_count = runner->streams[LINES].column_count = 0;
    runner_open(runner);
    put(runner, KEY("in", 1), "\"amount\":4");
    fixture_sql(fixture, "CREATE VIEW mine AS SELECT id FROM invoice");
    json_object_set_new(fixture->config, "on_delete", json_string("mark"));
    runner = &fixture->second;
    assert_true(runner->destination->setup(&runner->request, &runner->error));
    assert_sql(fixture, "SELECT amount FROM invoice", fixture->postgres ? "-" : "4");
    assert_sql(fixture, "SELECT amount, _deleted_at FROM line", "");
    runner->request.alter_tables = true;
    assert_true(runner->destination->setup(&runner->request, &runner->error));
    assert_sql(fixture, "SELECT amount, _deleted_at FROM invoice JOIN mine USING (id)", "4|-");
}

static void test_foreign_tables_and_newer_formats_are_refused(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;

    runner_open(runner);
    fixture_sql(fixture, "DROP TABLE line; CREATE TABLE line (id text)");
    assert_refused(runner_try_open(runner), runner->error, ERROR_BLOCKED, "foreign_table");
    fixture_sql(fixture, "DROP TABLE line; UPDATE _format SET version = version + 1");
    assert_refused(runner_try_open(runner), runner->error, ERROR_BLOCKED, "format_too_new");
}

static void test_teardown_touches_only_the_pipelines_own(void **state)
{
    struct fixture *fixture = *state;
    struct runner *leaving = &fixture->first, *staying = &fixture->second;

    assert_true(leaving->destination->teardown(&leaving->request, &leaving->error));
    staying->request.owner = (struct owner){.pipeline_id = "other", .account_id = "acct_other"};
    runner_open(staying);
    put(staying, (struct record){.account_id = "acct_other", .id = "theirs"}, "");
    for (int drop = 0; drop <= 1; drop++) {
        runner_open(leaving);
        assert_checkpoint(leaving, "{}");
        save(leaving, "{\"invoice\": 1}");
        put(leaving, KEY("gone", 1), NULL);
        put(leaving, (struct record){.account_id = "acct_connected", .id = "mine"}, "");
        fixture_sql(fixture, "DROP TABLE line");
        leaving->request.drop_data = drop;
        assert_true(leaving->destination->teardown(&leaving->request, &leaving->error));
        assert_refused(try_put(leaving, KEY("late", 1), ""), leaving->error, ERROR_FENCED,
                       "fenced");
        assert_sql(fixture, "SELECT DISTINCT pipeline_id FROM _pipelines", "other");
        assert_sql(fixture, "SELECT id FROM invoice ORDER BY id", drop ? "theirs" : "mine\ntheirs");
        assert_sql(fixture, "SELECT id FROM _tombstones", drop ? "" : "gone");
    }
}

static void test_old_stamps_are_pruned_by_the_stamps_written(void **state)
{
    static const char kept[] =
        "SELECT id FROM _tombstones UNION SELECT parent_id FROM _child_sets ORDER BY 1";
    struct fixture *fixture = *state;
    struct draft draft = {.runner = &fixture->first};

    runner_open(&fixture->first);
    draft_record(&draft, INVOICES, KEY("a", DAY), NULL);
    draft_set(&draft, "acct", "b", DAY);
    draft_write(&draft);
    put(&fixture->first, KEY("c", 60 * DAY), NULL);
    assert_sql(fixture, kept, "a\nb\nc");
    put(&fixture->first, KEY("d", 62 * DAY), NULL);
    assert_sql(fixture, kept, "c\nd");
}

static void test_stale_rows_and_marks_are_paged(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    const struct destination *destination = fixture->destination;
    const struct stream *invoices = &runner->streams[INVOICES];
    struct stale_query query = {invoices, "acct", 5, "", .limit = 1};
    struct draft draft = {.runner = runner};
    AUTO_JSON json_t *after = json_pack("{ss ss}", "account_id", "acct", "id", "x");
    int64_t checked;

    json_object_set_new(fixture->config, "on_delete", json_string("mark"));
    runner_open(runner);
    for (const char *id = "a\0b\0c\0d\0"; *id; id += 2)
        put(runner, KEY(id, *id == 'c' ? 5 : 4), "");
    draft_record(&draft, INVOICES, KEY("b", 4), NULL);
    draft_mark(&draft, "y", "extra", 4);
    draft_mark(&draft, "x", "missing", 0);
    draft_write(&draft);
    draft_ids(&draft, INVOICES, WALK_OF_VERIFY, IDS_CONFIRMED, "[\"a\",\"x\",\"a\"]");
    draft_mark(&draft, "y", "different", 3);
    draft_write(&draft);
    assert_json(destination->stale_rows(runner->handle, &query, &runner->error),
                "[{\"id\":\"a\",\"parent_id\":null}]");
    query = (struct stale_query){invoices, "acct", 5, "a", .limit = 9};
    assert_json(destination->stale_rows(runner->handle, &query, &runner->error),
                "[{\"id\":\"d\",\"parent_id\":null}]");
    query = (struct stale_query){invoices, "acct", 5, "", 9, .walk = WALK_OF_VERIFY};
    assert_json(destination->stale_rows(runner->handle, &query, &runner->error),
                "[{\"id\":\"d\",\"parent_id\":null}]");
    assert_json(destination->read_marks(runner->handle, invoices, NULL, 1, &runner->error),
                "[{\"account_id\":\"acct\",\"id\":\"x\",\"stamp\":0,\"verdict\":\"missing\"}]");
    assert_json(destination->read_marks(runner->handle, invoices, after, 9, &runner->error),
                "[{\"account_id\":\"acct\",\"id\":\"y\",\"stamp\":3,\"verdict\":\"different\"}]");
    assert_true(destination->count_checked(runner->handle, invoices, &checked, &runner->error));
    assert_int_equal(checked, 3);
    assert_true(destination->clear_marks(runner->handle, &runner->error));
    assert_sql(fixture, "SELECT count(*) FROM _listed", "0");
    assert_json(destination->read_marks(runner->handle, invoices, NULL, 9, &runner->error), "[]");
}

static void test_a_walk_sees_and_removes_only_its_own_lists(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    int64_t walk = 100L * DAY * WALKS_PER_SECOND;
    struct stale_query query = {&runner->streams[INVOICES], "acct", 5, "", 9, .walk = walk};
    struct draft draft = {.runner = runner};

    runner_open(runner);
    put(runner, KEY("a", 4), "");
    put(runner, KEY("b", 4), "");
    for (int again = 0; again < 2; again++) {
        draft_ids(&draft, INVOICES, walk, IDS_CONFIRMED, "[\"a\"]");
        draft_ids(&draft, INVOICES, walk, IDS_MENDED, "[\"b\"]");
        draft_ids(&draft, INVOICES, walk + 1, IDS_CONFIRMED, "[\"b\"]");
        draft_ids(&draft, INVOICES, WALK_OF_VERIFY, IDS_CONFIRMED, "[\"b\"]");
        draft_ids(&draft, INVOICES, DAY, IDS_CONFIRMED, "[\"b\"]");
        draft_write(&draft);
    }
    assert_json(fixture->destination->stale_rows(runner->handle, &query, &runner->error),
                "[{\"id\":\"b\",\"parent_id\":null}]");
    draft_ids(&draft, INVOICES, walk, IDS_CONFIRMED, NULL);
    draft_write(&draft);
    assert_sql(fixture, "SELECT walk FROM _listed ORDER BY walk", "-1\n35389440001");
}

static void *set_up_and_write(void *argument)
{
    struct runner *runner = argument;
    struct record key = {.account_id = runner->request.owner.account_id, .id = "in"};

    return runner_try_open(runner) && try_put(runner, key, "") ? NULL : runner->error.message;
}

static void test_pipelines_set_up_at_once(void **state)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    struct fixture *fixture = *state;
    struct runner runners[COUNT_OF(names)];
    pthread_t threads[COUNT_OF(names)];

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        runners[i] = fixture->first;
        runners[i].request.owner = (struct owner){.pipeline_id = names[i], .account_id = names[i]};
        assert_int_equal(pthread_create(&threads[i], NULL, set_up_and_write, &runners[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        fixture->destination->close(runners[i].handle);
        buffer_add_text(&fixture->logs, failure ? failure : "");
    }
    assert_string_equal(buffer_text(&fixture->logs), "");
    assert_sql(fixture, "SELECT count(*) FROM invoice", "6");
}

static void test_the_printed_schema_is_what_setup_makes(void **state)
{
    struct fixture *fixture = *state;
    AUTO_FREE char *sql = fixture->destination->schema(&fixture->first.request);
    AUTO_JSON json_t *spec = json_loads(fixture->destination->connector.spec, 0, NULL);

    assert_non_null(json_at(spec, "config.properties.on_delete"));
    fixture_sql(fixture, sql);
    runner_open(&fixture->first);
    put(&fixture->first, KEY("in", 1), "\"amount\":3");
    assert_sql(fixture, "SELECT amount FROM invoice", "3");
}

static void test_sqlite_files(void **state)
{
    struct fixture *fixture = *state;
    struct runner *runner = &fixture->first;
    AUTO_FREE char *path = xstrdup(json_text(fixture->config, "path"));
    AUTO_JSON json_t *no_folder = json_pack("{ss+}", "path", fixture->folder, "/missing/copy.db");
    AUTO_JSON json_t *folder = json_pack("{ss}", "path", fixture->folder);
    const struct connector *connector = &sqlite_destination.connector;
    struct error error;
    struct stat status;

    assert_true(connector->check(connector, fixture->config, &fixture->sink, &error));
    assert_int_equal(stat(path, &status), -1);
    assert_refused(connector->check(connector, no_folder, &fixture->sink, &error), error,
                   ERROR_BLOCKED, "bad_path");
    assert_refused(connector->check(connector, folder, &fixture->sink, &error), error,
                   ERROR_BLOCKED, "bad_path");
    runner_open(runner);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_sql(fixture, "PRAGMA journal_mode", "wal");
    unlink(path);
    assert_refused(try_put(runner, KEY("in", 1), ""), runner->error, ERROR_TRANSIENT,
                   "table_dropped");

    json_object_set_new(fixture->config, "path", json_sprintf("%s.txt", path));
    FILE *file = fopen(json_text(fixture->config, "path"), "w");
    fputs("These are somebody's notes, and no database.\n", file);
    fclose(file);
    assert_refused(connector->check(connector, fixture->config, &fixture->sink, &error), error,
                   ERROR_BLOCKED, "not_a_database");
    assert_refused(runner_try_open(runner), runner->error, ERROR_BLOCKED, "not_a_database");
}

static void test_a_bad_url_is_refused_without_being_quoted(void **state)
{
    static const char *const urls[] = {
        "postgres://me:hunter@127.0.0.1/my@db",
        "postgres://me:hunter@127.0.0.1/db?colour=red",
        "postgres://me:hunter",
        "mysql://me:hunter@127.0.0.1/db",
        "password=hunter two",
    };
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        AUTO_JSON json_t *config = json_pack("{ss}", "url", urls[i]);
        assert_refused(postgres_destination.connector.validate(config, &error), error,
                       ERROR_INVALID, "invalid_config");
        assert_null(strstr(error.message, "hunter"));
    }
    AUTO_JSON json_t *good =
        json_pack("{ss}", "connection_string", "postgresql://me:a%40b@[::1]:5/db?user=a@b\n");
    assert_true(postgres_destination.connector.validate(good, &error));
}

int main(void)
{
    const struct CMUnitTest single[] = {
        cmocka_unit_test_setup_teardown(test_sqlite_files, fixture_sqlite, fixture_free),
        cmocka_unit_test(test_a_bad_url_is_refused_without_being_quoted),
        cmocka_unit_test(test_versions_follow_their_sightings),
    };
    const struct CMUnitTest both[] = {
        CASE(test_a_value_of_the_wrong_type_gives_null),
        CASE(test_text_is_stored_as_it_is),
        CASE(test_a_row_edited_by_hand_is_read_back_as_a_record),
        CASE(test_names_may_differ_only_in_case),
        CASE(test_awkward_names_stay_distinct),
        CASE(test_an_identical_row_is_not_rewritten),
        CASE(test_a_checkpoint_commits_with_its_rows_or_not_at_all),
        CASE(test_an_earlier_runner_is_fenced),
        CASE(test_a_stream_has_one_owner),
        CASE(test_a_stream_that_leaves_the_catalog_is_given_up),
        CASE(test_a_table_made_again_starts_afresh),
        CASE(test_a_table_renamed_away_does_not_keep_the_parent_index),
        CASE(test_a_table_with_rows_gets_new_columns),
        CASE(test_foreign_tables_and_newer_formats_are_refused),
        CASE(test_teardown_touches_only_the_pipelines_own),
        CASE(test_old_stamps_are_pruned_by_the_stamps_written),
        CASE(test_stale_rows_and_marks_are_paged),
        CASE(test_a_walk_sees_and_removes_only_its_own_lists),
        CASE(test_pipelines_set_up_at_once),
        CASE(test_the_printed_schema_is_what_setup_makes),
        CASE(test_batches_follow_the_model),
    };

    json_init();
    if (!getenv("POSTGRES_URL"))
        print_message("POSTGRES_URL is not set, so the cases are skipped for Postgres\n");
    return cmocka_run_group_tests(single, NULL, NULL) + run_on_both("rows", both, COUNT_OF(both)) +
           run_origin_tests() + run_column_tests();
}
