/* The library's calls, through syncd.h alone, with a source and a destination in memory. */
#include "public/syncd.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 10 };

static const char pipeline[] = "source: {type: counter, counter: {rows: 10}}\n"
                               "destination: {type: memory, memory: {}}\n";

struct world {
    struct syncd *handle;

    /* What the source does, in the stream `numbers`. */
    int stops_after, hangs_after;
    bool ignores_stops, forgets_failure;
    int passes_left; /* it gives up by itself after so many, unless 0 */
    const char *extra_record, *deleted_key;
    enum syncd_status read_status, write_status;

    /* What has happened. */
    _Atomic bool is_hanging;
    enum syncd_status nested_status;
    int puts[ROWS + 1], deletes, letters;
    char *checkpoint;
    int64_t synced_through;
};

static enum syncd_status read_numbers(struct world *world, struct syncd_call *call, long last)
{
    enum syncd_status status = SYNCD_OK;
    const char *rows = syncd_setting(call, "rows");
    char text[64];

    if (world->extra_record)
        syncd_put(call, world->extra_record);
    if (world->deleted_key)
        syncd_delete(call, world->deleted_key);
    /* A setting that is asked for in a loop must not take memory each time. */
    if (rows != syncd_setting(call, "rows"))
        return syncd_fail(call, SYNCD_FAILED, "a setting was copied again");
    while (status == SYNCD_OK && ++last <= strtol(rows, NULL, 10)) {
        snprintf(text, sizeof text, "{\"id\": %ld,\n \"name\": \"Zoë\"}", last);
        status = syncd_put(call, text);
        if (last == world->stops_after)
            syncd_stop(world->handle);
        snprintf(text, sizeof text, "%ld", last);
        status = status ?: syncd_checkpoint(call, text);
        for (world->is_hanging = last == world->hangs_after; world->is_hanging; usleep(1000))
            if (syncd_is_stopping(call))
                return SYNCD_STOPPED;
    }
    return world->ignores_stops ? SYNCD_OK : status;
}

static enum syncd_status read_stream(void *context, struct syncd_call *call, const char *stream,
                                     const char *checkpoint)
{
    struct world *world = context;

    world->nested_status = syncd_run(world->handle, 0);
    if (strcmp(stream, "letters") == 0)
        return syncd_put(call, "{\"letter\": \"a\"}");
    if (world->passes_left && !--world->passes_left)
        return SYNCD_STOPPED;
    if (world->read_status)
        return syncd_fail(call, world->read_status, "the counter is broken");
    return read_numbers(world, call, checkpoint ? strtol(checkpoint, NULL, 10) : 0);
}

static enum syncd_status load(void *context, struct syncd_call *call)
{
    const struct world *world = context;

    return world->checkpoint ? syncd_checkpoint(call, world->checkpoint) : SYNCD_OK;
}

static enum syncd_status store(void *context, struct syncd_call *call,
                               const struct syncd_change *const *changes, size_t count,
                               const char *checkpoint)
{
    struct world *world = context;

    if (world->write_status) {
        enum syncd_status status = syncd_fail(call, world->write_status, "the memory is full");

        return world->forgets_failure ? SYNCD_OK : status;
    }
    for (size_t i = 0; i < count; i++) {
        const struct syncd_change *change = changes[i];

        if (change->kind == SYNCD_DELETE)
            world->deletes += strcmp(change->id, "3") == 0;
        else if (strcmp(change->stream, "letters") == 0)
            world->letters += strcmp(change->id, "a") == 0;
        else
            world->puts[strtol(change->id, NULL, 10)] += strstr(change->data, "\"Zoë\"") != NULL;
    }
    free(world->checkpoint);
    world->checkpoint = strdup(checkpoint);
    return SYNCD_OK;
}

/* Only Stripe asks for rows. */
static enum syncd_status list(void *context, struct syncd_call *call,
                              const struct syncd_query *query)
{
    (void)context;
    return syncd_fail(call, SYNCD_FAILED, query->stream);
}

static void watch(void *context, const struct syncd_progress *progress)
{
    ((struct world *)context)->synced_through = progress->synced_through;
}

static const struct syncd_source counter = {
    .type = "counter",
    .config_schema = "{\"properties\": {\"rows\": {\"type\": \"integer\"}}}",
    .streams = "[{\"name\": \"numbers\", \"json_schema\": {\"properties\": {\"name\": {\"type\": "
               "\"string\"}}}},"
               " {\"name\": \"letters\", \"primary_key\": [[\"letter\"]]}]",
    .read = read_stream,
};
static const struct syncd_destination memory = {
    .type = "memory", .load = load, .write = store, .list = list};

static void new_handle(struct world *world)
{
    syncd_free(world->handle);
    world->handle = syncd_new();
    assert_int_equal(syncd_add_source(world->handle, &counter, world), SYNCD_OK);
    assert_int_equal(syncd_add_destination(world->handle, &memory, world), SYNCD_OK);
    assert_int_equal(syncd_on_progress(world->handle, watch, world), SYNCD_OK);
    assert_int_equal(syncd_load_text(world->handle, pipeline), SYNCD_OK);
}

static int set_up(void **state)
{
    new_handle(*state = calloc(1, sizeof(struct world)));
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    syncd_free(world->handle);
    free(world->checkpoint);
    free(world);
    return 0;
}

static void assert_rows_came_once(const struct world *world, int count)
{
    for (int id = 1; id <= ROWS; id++)
        assert_int_equal(world->puts[id], id <= count);
}

static void assert_fails(const struct world *world, enum syncd_status status,
                         enum syncd_status expected, const char *words)
{
    if (status != expected || !strstr(syncd_error_message(world->handle), words))
        fail_msg("status %d: %s", status, syncd_error_message(world->handle));
}

static void a_stopped_run_goes_on_in_another_handle(void **state)
{
    struct world *world = *state;

    world->stops_after = 4;
    world->ignores_stops = true;
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_STOPPED);
    assert_rows_came_once(world, 4);
    assert_int_equal(world->synced_through, 0);
    new_handle(world);
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_rows_came_once(world, ROWS);
    assert_int_equal(world->letters, 1);
    assert_true(world->synced_through > 0);

    world->deleted_key = "{\"id\": 3}";
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_int_equal(world->deletes, 1);
    assert_int_equal(world->nested_status, SYNCD_BUSY);
}

static int count_rows(const char *path)
{
    sqlite3 *database;
    sqlite3_stmt *statement;

    sqlite3_open(path, &database);
    sqlite3_prepare_v2(database, "SELECT count(*) FROM numbers WHERE name = 'Zoë'", -1, &statement,
                       NULL);

    int count = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : -1;

    sqlite3_finalize(statement);
    sqlite3_close(database);
    return count;
}

static void a_source_fills_a_built_in_destination(void **state)
{
    struct world *world = *state;
    char path[] = "/tmp/syncd-public.XXXXXX", text[200];

    close(mkstemp(path));
    snprintf(text, sizeof text,
             "source: {type: counter, counter: {rows: 10}}\n"
             "destination: {type: sqlite, sqlite: {path: %s}}",
             path);
    world->stops_after = 4;
    assert_int_equal(syncd_load_text(world->handle, text), SYNCD_OK);
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_STOPPED);
    assert_int_equal(count_rows(path), 4);
    world->deleted_key = "{\"id\": 3}";
    assert_int_equal(syncd_load_text(world->handle, text), SYNCD_OK);
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_int_equal(count_rows(path), ROWS - 1);
    unlink(path);
}

static void stop_at_a_warning(void *context, enum syncd_level level, const char *message)
{
    if (level == SYNCD_WARN && strstr(message, "the counter is broken"))
        syncd_stop(context);
}

static void a_follower_is_stopped_between_its_tries(void **state)
{
    struct world *world = *state;

    world->read_status = SYNCD_TRANSIENT;
    syncd_on_log(world->handle, stop_at_a_warning, world->handle);
    assert_int_equal(syncd_follow(world->handle, 0), SYNCD_STOPPED);
    world->read_status = SYNCD_FAILED; /* the other stream goes on, and this is logged too */
    assert_fails(world, syncd_follow(world->handle, 0), SYNCD_FAILED, "the counter is broken");
}

static void a_follower_that_is_cut_short_is_unfinished(void **state)
{
    struct world *world = *state;

    world->passes_left = 2;
    assert_int_equal(
        syncd_load_text(world->handle,
                        "source: {type: counter, counter: {rows: 10, "
                        "poll_interval: 0.1}}\ndestination: {type: memory, memory: {}}"),
        SYNCD_OK);
    assert_int_equal(syncd_follow(world->handle, 30), SYNCD_UNFINISHED);
    assert_int_equal(world->passes_left, 0);
    assert_rows_came_once(world, ROWS);
}

static void a_stop_before_a_run_ends_that_one_alone(void **state)
{
    struct world *world = *state;

    syncd_stop(world->handle);
    syncd_stop(world->handle);
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_STOPPED);
    assert_rows_came_once(world, 0);
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_rows_came_once(world, ROWS);
}

static void *stop_once_it_hangs(void *context)
{
    struct world *world = context;

    while (!world->is_hanging)
        usleep(1000);

    bool is_busy = syncd_load_text(world->handle, pipeline) == SYNCD_BUSY &&
                   syncd_on_log(world->handle, NULL, NULL) == SYNCD_BUSY;

    syncd_stop(world->handle);
    return is_busy ? world : NULL;
}

static void another_thread_may_only_stop_a_run(void **state)
{
    struct world *world = *state;
    pthread_t thread;
    void *was_refused;

    world->hangs_after = 2;
    pthread_create(&thread, NULL, stop_once_it_hangs, world);
    assert_int_equal(syncd_follow(world->handle, 0), SYNCD_STOPPED);
    pthread_join(thread, &was_refused);
    assert_non_null(was_refused);
    assert_rows_came_once(world, 2);
}

static void a_run_that_runs_out_of_time_is_unfinished(void **state)
{
    struct world *world = *state;

    world->hangs_after = 2;
    assert_int_equal(syncd_run(world->handle, 0.05), SYNCD_UNFINISHED);
    world->hangs_after = 0;
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_rows_came_once(world, ROWS);
}

static void a_refused_record_fails_its_stream_and_holds_the_checkpoint(void **state)
{
    static const char *const cases[][2] = {{"{\"id\": 1", "not valid JSON"},
                                           {"{\"id\": \"\xff\"}", "not valid JSON"},
                                           {"{},\"stream\":\"letters\"", "not valid JSON"},
                                           {"[]", "no \"data\" object"},
                                           {"{\"name\": 1}", "primary key \"id\""}};
    struct world *world = *state;

    world->ignores_stops = true;
    for (int i = 0; i < 5; i++) {
        world->extra_record = cases[i][0];
        assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, cases[i][1]);
        assert_string_equal(syncd_error_code(world->handle), "stream_failed");
        assert_null(strstr(world->checkpoint, "numbers"));
        assert_int_equal(world->letters, i + 1);
        assert_int_equal(world->synced_through, 0);
    }
}

static void a_connectors_failure_has_its_reason_and_loses_nothing(void **state)
{
    struct world *world = *state;

    world->read_status = SYNCD_TRANSIENT;
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_TRANSIENT,
                 "source counter: stream \"numbers\": the counter is broken");
    world->read_status = SYNCD_FAILED;
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, "the counter is broken");
    world->read_status = SYNCD_OK;
    world->write_status = SYNCD_FAILED;
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED,
                 "destination memory: the memory is full");
    world->forgets_failure = true;
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, "the memory is full");
    world->forgets_failure = false;
    world->write_status = SYNCD_STOPPED;
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_UNFINISHED);
    world->write_status = SYNCD_OK;
    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_string_equal(syncd_error_message(world->handle), "");
    assert_rows_came_once(world, ROWS);
}

static void a_checkpoint_that_is_not_the_pipelines_is_refused(void **state)
{
    struct world *world = *state;
    char other[sizeof pipeline + 16];

    assert_int_equal(syncd_run(world->handle, 0), SYNCD_OK);
    snprintf(other, sizeof other, "id: other\n%s", pipeline);
    assert_int_equal(syncd_load_text(world->handle, other), SYNCD_OK);
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, "to the pipeline \"default\"");
    assert_int_equal(syncd_load_text(world->handle,
                                     "source: {type: counter, counter: {account_id: other}}\n"
                                     "destination: {type: memory, memory: {}}"),
                     SYNCD_OK);
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, "to the account \"\"");
    /* As a number, the account would be taken for none. */
    syncd_load_text(world->handle, "source: {type: counter, counter: {rows: 10, account_id: 5}}\n"
                                   "destination: {type: memory, memory: {}}");
    assert_int_not_equal(syncd_run(world->handle, 0), SYNCD_OK);
    assert_int_equal(syncd_load_text(world->handle, pipeline), SYNCD_OK);
    world->checkpoint[20] = '\0';
    assert_fails(world, syncd_run(world->handle, 0), SYNCD_FAILED, "not one that syncd passed");
}

static void bad_arguments_are_named(void **state)
{
    static const char *const sources[][4] = {
        {"stripe", NULL, "[{\"name\": \"a\"}]", "already a source named \"stripe\""},
        {"a b", NULL, "[{\"name\": \"a\"}]", "type: must be"},
        {NULL, NULL, "[{\"name\": \"a\"}]", "type: must be"},
        {"mine", "[]", "[{\"name\": \"a\"}]", "config_schema: must be"},
        {"mine", "{", "[{\"name\": \"a\"}]", "config_schema is not valid JSON"},
        {"mine", NULL, NULL, "needs streams"},
        {"mine", NULL, "[]", "streams"},
        {"mine", NULL, "[{\"name\": \"_a\"}]", "streams[0].name"},
        {"mine", NULL, "[{\"name\": \"a\", \"primary_key\": [\"id\"]}]", "primary_key"},
        {"mine", NULL, "[{\"name\": \"a\"}, {\"name\": \"a\"}]", "two are named \"a\""},
    };
    struct world *world = *state;
    struct syncd *handle = world->handle, *other = syncd_new();
    char ranged[sizeof pipeline + 80];

    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        struct syncd_source source = {0, sources[i][0], sources[i][1], sources[i][2], read_stream};

        assert_fails(world, syncd_add_source(handle, &source, NULL), SYNCD_INVALID, sources[i][3]);
    }
    assert_fails(world, syncd_add_destination(handle, NULL, NULL), SYNCD_INVALID, "NULL");

    struct syncd_destination blind = {.type = "blind", .load = load, .write = store};

    assert_fails(world, syncd_add_destination(handle, &blind, NULL), SYNCD_INVALID, "and list");
    blind.version = 1;
    assert_fails(world, syncd_add_destination(handle, &blind, NULL), SYNCD_INVALID, "only 0");
    assert_fails(world, syncd_run(handle, -1), SYNCD_INVALID, "0 or more");
    snprintf(ranged, sizeof ranged, "%sstreams: [{name: numbers, time_range: {gte: 2020-01-01}}]",
             pipeline);
    assert_int_equal(syncd_load_text(handle, ranged), SYNCD_OK);
    assert_fails(world, syncd_run(handle, 0), SYNCD_INVALID, "time_range");
    assert_fails(world, syncd_load_text(handle, "id: \xff"), SYNCD_INVALID, "not UTF-8");
    assert_fails(world, syncd_load_file(handle, NULL), SYNCD_INVALID, "NULL");
    assert_fails(world,
                 syncd_load_text(handle, "destination: {type: memory, memory: {}}\n"
                                         "source: {type: counter, counter: {rows: many}}"),
                 SYNCD_INVALID, "<text>:2: source.counter.rows");
    assert_fails(world, syncd_run(handle, 0), SYNCD_INVALID, "no pipeline is loaded");
    assert_int_equal(syncd_load_text(other, pipeline), SYNCD_INVALID);
    syncd_free(other);
}

#define IN_WORLD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORLD(a_stopped_run_goes_on_in_another_handle),
        IN_WORLD(a_source_fills_a_built_in_destination),
        IN_WORLD(a_follower_is_stopped_between_its_tries),
        IN_WORLD(a_follower_that_is_cut_short_is_unfinished),
        IN_WORLD(a_stop_before_a_run_ends_that_one_alone),
        IN_WORLD(another_thread_may_only_stop_a_run),
        IN_WORLD(a_run_that_runs_out_of_time_is_unfinished),
        IN_WORLD(a_refused_record_fails_its_stream_and_holds_the_checkpoint),
        IN_WORLD(a_connectors_failure_has_its_reason_and_loses_nothing),
        IN_WORLD(a_checkpoint_that_is_not_the_pipelines_is_refused),
        IN_WORLD(bad_arguments_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
