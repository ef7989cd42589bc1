#include "tests/unit/lib/sql/test_destination_fixture.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void keep_log(void *context, const char *type, json_t *payload)
{
    buffer_printf(context, "%s: %s\n", type,
                  json_text_or(payload, "message", json_text(payload, "destination_id")));
    json_decref(payload);
}

static void runner_init(struct fixture *fixture, struct runner *runner)
{
    *runner = (struct runner){
        .destination = fixture->destination,
        .columns = {{"order", COLUMN_TEXT},
                    {"amount", COLUMN_INTEGER},
                    {"rate", COLUMN_NUMBER},
                    {"paid", COLUMN_BOOLEAN},
                    {"metadata", COLUMN_JSON},
                    {"customer", COLUMN_REFERENCE}},
        .streams =
            {{.name = "invoice", .index = INVOICES, .columns = runner->columns, .column_count = 6},
             {.name = "line",
              .index = LINES,
              .columns = runner->columns,
              .column_count = 2,
              .has_parent = true}},
        .catalog = {.streams = runner->streams, .count = STREAM_COUNT},
        .request = {.self = &fixture->destination->connector,
                    .config = fixture->config,
                    .catalog = &runner->catalog,
                    .owner = {.pipeline_id = "billing", .account_id = "acct"},
                    .sink = &fixture->sink},
    };
}

static struct fixture *fixture_new(const struct destination *destination)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);

    fixture->destination = destination;
    fixture->config = json_object();
    fixture->sink = (struct sink){keep_log, &fixture->logs};
    runner_init(fixture, &fixture->first);
    runner_init(fixture, &fixture->second);
    return fixture;
}

int fixture_postgres(void **state)
{
    struct fixture *fixture = *state = fixture_new(&postgres_destination);
    AUTO_FREE char *schema = xasprintf("Unit-%d's {table}", getpid());
    AUTO_FREE char *sql =
        xasprintf("SET client_min_messages = error; SET search_path = \"%s\"", schema);

    json_object_set_new(fixture->config, "url", json_string(getenv("POSTGRES_URL")));
    json_object_set_new(fixture->config, "schema", json_string(schema));
    fixture->postgres = PQconnectdb(json_text(fixture->config, "url"));
    fixture_sql(fixture, sql);
    return 0;
}

int fixture_sqlite(void **state)
{
    struct fixture *fixture = *state = fixture_new(&sqlite_destination);

    snprintf(fixture->folder, sizeof fixture->folder, "/tmp/syncd-destination.XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    json_object_set_new(fixture->config, "path", json_sprintf("%s/copy.db", fixture->folder));
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int fixture_free(void **state)
{
    struct fixture *fixture = *state;
    AUTO_FREE char *drop = xasprintf("DROP SCHEMA IF EXISTS \"%s\" CASCADE",
                                     json_text_or(fixture->config, "schema", ""));

    fixture->destination->close(fixture->first.handle);
    fixture->destination->close(fixture->second.handle);
    if (fixture->postgres)
        fixture_sql(fixture, drop);
    else
        nftw(fixture->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    PQfinish(fixture->postgres);
    json_decref(fixture->config);
    buffer_free(&fixture->logs);
    buffer_free(&fixture->answer);
    free(fixture);
    return 0;
}

static void add_cell(struct buffer *answer, int column, const char *text)
{
    buffer_printf(answer, "%s%s", column ? "|" : answer->size ? "\n" : "", text ? text : "-");
}

static int add_row(void *answer, int count, char **cells, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        add_cell(answer, i, cells[i]);
    return 0;
}

const char *fixture_sql(struct fixture *fixture, const char *sql)
{
    buffer_truncate(&fixture->answer, 0);
    if (fixture->postgres) {
        PGresult *result = PQexec(fixture->postgres, sql);
        assert_string_equal(PQerrorMessage(fixture->postgres), "");
        for (int i = 0; i < PQntuples(result); i++)
            for (int j = 0; j < PQnfields(result); j++)
                add_cell(&fixture->answer, j,
                         PQgetisnull(result, i, j) ? NULL : PQgetvalue(result, i, j));
        PQclear(result);
    } else {
        sqlite3 *database = NULL;
        sqlite3_open(json_text(fixture->config, "path"), &database);
        if (sqlite3_exec(database, sql, add_row, &fixture->answer, NULL) != SQLITE_OK)
            fail_msg("%s: %s", sql, sqlite3_errmsg(database));
        sqlite3_close(database);
    }
    return buffer_text(&fixture->answer);
}

bool runner_try_open(struct runner *runner)
{
    runner->destination->close(runner->handle);
    runner->handle = runner->destination->open(&runner->request, &runner->error);
    return runner->handle;
}

void runner_open(struct runner *runner)
{
    if (!runner_try_open(runner))
        fail_msg("%s", runner->error.message);
}

static void note_row(void *rows, const struct record *row)
{
    assert_true(row->deleted ? !row->data : row->data && strlen(row->data) == row->size);
    assert_null(json_object_get(rows, row->id));
    json_object_set_new(rows, row->id,
                        json_sprintf("%s@%" PRId64 "%s%s ", row->id, row->stamp,
                                     row->deleted     ? "!"
                                     : row->parent_id ? "<"
                                                      : "",
                                     row->parent_id ? row->parent_id : ""));
}

char *runner_rows(struct runner *runner, size_t stream, const char *account_id, const json_t *ids)
{
    AUTO_JSON json_t *rows = json_object();
    struct buffer text = {0};

    if (!runner->destination->read_rows(runner->handle, &runner->streams[stream], account_id, ids,
                                        note_row, rows, &runner->error))
        fail_msg("%s", runner->error.message);
    for (size_t i = 0; i < json_array_size(ids); i++)
        buffer_add_text(&text, json_text_or(rows, json_string_value(json_array_get(ids, i)), ""));
    return buffer_take(&text);
}

#define APPEND(array, count, item)                                                                 \
    ((array) = xreallocarray(array, (count) + 1, sizeof *(array)), (array)[(count)++] = (item))

void draft_record(struct draft *draft, size_t stream, struct record key, const char *fields)
{
    struct batch_stream *part = &draft->parts[stream];
    struct record *record = xmalloc(sizeof *record);

    *record = key;
    record->stream = &draft->runner->streams[stream];
    record->id = xstrdup(key.id);
    record->deleted = !fields;
    if (!fields) {
        APPEND(part->deletes, part->delete_count, record);
        return;
    }
    AUTO_JSON json_t *head = json_pack("{ss ss sI}", "id", key.id, "_account_id", key.account_id,
                                       "_updated_at", (json_int_t)key.stamp);
    AUTO_FREE char *text = json_compact(head);
    record->data = xasprintf("%.*s%s%s}", (int)strlen(text) - 1, text, *fields ? "," : "", fields);
    record->size = strlen(record->data);
    APPEND(part->records, part->record_count, record);
}

void draft_set(struct draft *draft, const char *account_id, const char *parent_id, int64_t stamp)
{
    struct child_set *set = xmalloc(sizeof *set);

    *set = (struct child_set){
        &draft->runner->streams[LINES], account_id, parent_id, stamp, NO_WALK, 0};
    APPEND(draft->parts[LINES].sets, draft->parts[LINES].set_count, set);
}

void draft_mark(struct draft *draft, const char *id, const char *verdict, int64_t stamp)
{
    struct mark *mark = xmalloc(sizeof *mark);

    *mark = (struct mark){&draft->runner->streams[INVOICES], "acct", id, verdict, stamp};
    APPEND(draft->parts[INVOICES].marks, draft->parts[INVOICES].mark_count, mark);
}

void draft_ids(struct draft *draft, size_t stream, int64_t walk, enum id_kind kind, const char *ids)
{
    struct id_list *list = xmalloc(sizeof *list);

    *list = (struct id_list){&draft->runner->streams[stream], "acct", walk, kind, ids};
    APPEND(draft->parts[stream].id_lists, draft->parts[stream].id_list_count, list);
}

static void free_records(const struct record **records, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free((void *)records[i]->id);
        free((void *)records[i]->data);
        free((void *)records[i]);
    }
    free(records);
}

static void free_part(struct batch_stream *part)
{
    free_records(part->records, part->record_count);
    free_records(part->deletes, part->delete_count);
    for (size_t i = 0; i < part->set_count; i++)
        free((void *)part->sets[i]);
    for (size_t i = 0; i < part->mark_count; i++)
        free((void *)part->marks[i]);
    for (size_t i = 0; i < part->id_list_count; i++)
        free((void *)part->id_lists[i]);
    free(part->id_lists);
    free(part->sets);
    free(part->marks);
}

bool draft_try_write(struct draft *draft)
{
    struct runner *runner = draft->runner;
    struct batch_stream parts[STREAM_COUNT];
    struct batch batch = {
        .streams = parts, .checkpoint = draft->checkpoint, .ceiling = runner->ceiling};

    for (size_t i = 0; i < STREAM_COUNT; i++) {
        struct batch_stream *part = &draft->parts[i];
        part->stream = &runner->streams[i];
        if (part->record_count || part->delete_count || part->set_count || part->mark_count ||
            part->id_list_count)
            parts[batch.stream_count++] = *part;
    }
    bool ok = runner->destination->write(runner->handle, &batch, &runner->error);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        free_part(&draft->parts[i]);
    json_decref(draft->checkpoint);
    *draft = (struct draft){.runner = runner};
    return ok;
}

void draft_write(struct draft *draft)
{
    if (!draft_try_write(draft))
        fail_msg("%s", draft->runner->error.message);
}

bool try_put(struct runner *runner, struct record key, const char *fields)
{
    struct draft draft = {.runner = runner};

    draft_record(&draft, INVOICES, key, fields);
    return draft_try_write(&draft);
}

void put(struct runner *runner, struct record key, const char *fields)
{
    if (!try_put(runner, key, fields))
        fail_msg("%s", runner->error.message);
}

void save(struct runner *runner, const char *checkpoint)
{
    draft_write(&(struct draft){.runner = runner, .checkpoint = json_loads(checkpoint, 0, NULL)});
}

void assert_json(json_t *value, const char *expected)
{
    assert_non_null(value);
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(value);
    assert_string_equal(text, expected);
}

void assert_checkpoint(struct runner *runner, const char *expected)
{
    assert_json(runner->destination->read_checkpoint(runner->handle, &runner->error), expected);
}

int run_on_both(const char *name, const struct CMUnitTest *tests, size_t count)
{
    AUTO_FREE struct CMUnitTest *copies = xcalloc(count, sizeof *copies);
    int failed = 0;

    for (int postgres = 0; postgres <= (getenv("POSTGRES_URL") != NULL); postgres++) {
        AUTO_FREE char *title = xasprintf("%s, %s", name, postgres ? "postgres" : "sqlite");

        for (size_t i = 0; i < count; i++) {
            copies[i] = tests[i];
            copies[i].setup_func = postgres ? fixture_postgres : fixture_sqlite;
        }
        failed += _cmocka_run_group_tests(title, copies, count, NULL, NULL);
    }
    return failed;
}
