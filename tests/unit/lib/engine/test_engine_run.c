/* Whole runs of the engine, between test connectors. */
#include "tests/unit/lib/engine/test_engine.h"

#include "tests/unit/lib/engine/test_engine_connectors.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum { PAGE_ROWS = 10, PAGES = 20, ALL_ROWS = PAGES * PAGE_ROWS, LARGE_ROW = 256 << 10 };

/* Each is {"type", "payload", "rows": those committed when it was sent}. */
static json_t *messages, *eof;
/* The request of the latest run, and the memory that it points to. */
static struct run_request last_request;
static struct arena arena;

static void keep_message(void *context, const char *type, json_t *payload)
{
    (void)context;
    json_array_append_new(messages, json_pack("{ss so sI}", "type", type, "payload", payload,
                                              "rows", (json_int_t)world.rows));
}

static int make_world(void **state)
{
    (void)state;
    world = (struct world){.stored = json_object(), .commits = json_array()};
    messages = eof = NULL;
    alarm(120); /* a deadlock fails the program */
    return 0;
}

static int free_world(void **state)
{
    json_t *values[] = {world.given, world.stored, world.commits, world.last_row, messages, eof};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_decref(values[i]);
    buffer_free(&world.calls);
    arena_release(&arena);
    return 0;
}

static json_t *plain_pipeline(void)
{
    return arena_own(&arena,
                     json_pack("{s{ss s{}} s{ss s{si}}}", "source", "type", "scripted", "scripted",
                               "destination", "type", "memory", "memory", "most_rows", 7));
}

/* A request that has no pipeline gets the plain one. */
static void prepare(struct run_request request)
{
    last_request = run_request_copy(&request, &arena);
    last_request.pipeline = request.pipeline ? request.pipeline : plain_pipeline();
    json_decref(messages);
    json_decref(eof);
    messages = json_array();
    buffer_truncate(&world.calls, 0);
    world.run = run_new(&last_request, NULL, &(struct sink){keep_message, NULL});
}

static void finish(void)
{
    eof = run_execute(world.run);
    run_free(world.run);
}

static void execute(script *read, struct run_request request)
{
    world.read = read;
    prepare(request);
    finish();
}

static void assert_ending(const char *status, const char *reason, bool has_more)
{
    assert_string_equal(json_text(eof, "status"), status);
    assert_string_equal(json_text(eof, "reason"), reason);
    assert_int_equal(json_is_true(json_at(eof, "has_more")), has_more);
}

static int64_t number_at(const json_t *object, const char *path)
{
    return json_integer_value(json_at(object, path));
}

/* The payload of the last message of a type. */
static json_t *last_sent(const char *type)
{
    for (size_t i = json_array_size(messages); i--;)
        if (text_equal(json_text(json_array_get(messages, i), "type"), type))
            return json_at(json_array_get(messages, i), "payload");
    return NULL;
}

static void send_status(const struct source_request *request, const char *status)
{
    record_queue_message(
        request->queue, "stream_status",
        json_pack("{ss ss ss}", "stream", "apple", "status", status, "error", "sour"));
}

static void send_page(const struct source_request *request, int64_t rows_after)
{
    for (int i = 0; i < PAGE_ROWS; i++)
        send_row(request, 0);
    record_queue_state(request->queue, "apple", json_integer(rows_after), false);
}

/* Its state is the number of rows before it. */
static bool read_pages(const struct source_request *request, json_t *checkpoint)
{
    for (int64_t rows = json_int_or(checkpoint, "apple", 0); rows < ALL_ROWS; rows += PAGE_ROWS) {
        if (record_queue_is_stopping(request->queue))
            return true;
        send_page(request, rows + PAGE_ROWS);
    }
    send_status(request, "complete");
    return false;
}

/* Returns the last state that was announced. */
static int64_t assert_states_follow_their_rows(void)
{
    int64_t announced = 0;
    json_t *each;
    size_t i;

    json_array_foreach (world.commits, i, each)
        assert_true(number_at(each, "checkpoint.apple") <= number_at(each, "rows"));
    json_array_foreach (messages, i, each) {
        if (!text_equal(json_text(each, "type"), "source_state"))
            continue;
        announced += PAGE_ROWS;
        assert_int_equal(number_at(each, "payload.data"), announced);
        assert_true(announced <= number_at(each, "rows"));
    }
    assert_int_equal(number_at(world.stored, "apple"), announced);
    assert_int_equal(number_at(eof, "ending_state.source.streams.apple"), announced);
    assert_int_equal(number_at(eof, "run_progress.derived.total_record_count"), world.rows);
    return announced;
}

static void a_state_is_passed_on_after_its_rows(void **state)
{
    (void)state;
    execute(read_pages, (struct run_request){0});
    assert_ending("succeeded", "complete", false);
    assert_int_equal(assert_states_follow_their_rows(), ALL_ROWS);
    assert_int_equal(world.rows, ALL_ROWS);
    assert_true(json_array_size(world.commits) >= ALL_ROWS / 7);
    assert_json(json_at(eof, "run_progress.streams.apple.status"), "\"completed\"");
    assert_json(json_at(world.last_row, "_account_id"), "\"acct_1\"");
    assert_int_equal(number_at(world.last_row, "_updated_at"), 7);
    assert_string_equal(world.calls.data, "identify open checkpoint read close ");
}

static void nothing_follows_a_failed_write(void **state)
{
    for (int64_t row = 1; row <= ALL_ROWS; row += row < 30 ? 1 : 17) {
        free_world(state);
        make_world(state);
        world.failing_row = row;
        execute(read_pages, (struct run_request){0});
        assert_ending("failed", "error", false);
        assert_json(json_at(eof, "error.code"), "\"disk_full\"");
        assert_true(assert_states_follow_their_rows() <= world.rows && world.rows < row);
        assert_null(last_sent("stream_status"));
    }
}

static void a_failed_read_keeps_what_it_queued(void **state)
{
    (void)state;
    world.failing_call = "read";
    execute(read_pages, (struct run_request){0});
    assert_ending("failed", "error", false);
    assert_int_equal(assert_states_follow_their_rows(), ALL_ROWS);
}

static bool read_linked_states(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    record_queue_state(request->queue, "pear", json_integer(1), true);
    send_page(request, PAGE_ROWS);
    return false;
}

static void linked_states_share_a_commit_past_the_batch_size(void **state)
{
    (void)state;
    execute(read_linked_states, (struct run_request){0});
    assert_json(world.commits, "[{\"rows\": 10, \"checkpoint\": {\"pear\": 1, \"apple\": 10}}]");
}

static bool read_and_ask(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    for (int i = 0; i < PAGE_ROWS; i++)
        send_row(request, 0);
    record_queue_message(request->queue, "answer",
                         record_queue_stale_rows(request->queue, &(struct stale_query){0}));
    return false;
}

static void a_query_sees_all_that_was_queued_or_is_released(void **state)
{
    (void)state;
    execute(read_and_ask, (struct run_request){0});
    assert_json(last_sent("answer"), "[10]");
    world.failing_row = 2 * PAGE_ROWS;
    execute(read_and_ask, (struct run_request){0});
    assert_ending("failed", "error", false);
}

/* Lets the destination go once the source has filled the queue and then made no progress. */
static void *release_when_stuck(void *argument)
{
    while (world.queued < 8)
        usleep(1000);
    for (int64_t before = 0; before != world.queued; usleep(50000))
        before = world.queued;
    *(int64_t *)argument = world.queued;
    world.holds_writes = false;
    return NULL;
}

static bool read_large_rows(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    for (int i = 0; i < 100 && !record_queue_is_cut(request->queue); i++)
        send_row(request, LARGE_ROW);
    return false;
}

static void a_slow_destination_holds_the_source_back(void **state)
{
    for (int fails = 0; fails < 2; fails++) {
        int64_t queued_while_held;
        pthread_t thread;

        free_world(state);
        make_world(state);
        world.holds_writes = true;
        world.failing_row = fails;
        assert_int_equal(pthread_create(&thread, NULL, release_when_stuck, &queued_while_held), 0);
        execute(read_large_rows, (struct run_request){0});
        pthread_join(thread, NULL);
        assert_true(queued_while_held * LARGE_ROW <= 5 << 20);
        assert_int_equal(world.rows, fails ? 0 : 100);
        assert_int_equal(world.queued < 100, fails);
    }
}

static bool read_until_stopped(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    while (!record_queue_is_stopping(request->queue))
        usleep(1000);
    send_page(request, PAGE_ROWS);
    return true;
}

static bool read_until_cut(const struct source_request *request, json_t *checkpoint)
{
    while (!record_queue_is_cut(request->queue))
        usleep(1000);
    return read_until_stopped(request, checkpoint);
}

static bool stop_and_read(const struct source_request *request, json_t *checkpoint)
{
    struct pollfd wake = {record_queue_descriptor(request->queue), POLLIN, 0};

    run_stop(world.run);
    return poll(&wake, 1, 0) == 1 && read_until_stopped(request, checkpoint);
}

static void a_stopped_run_commits_what_was_in_flight(void **state)
{
    static const struct {
        script *read;
        struct run_request request;
        const char *reason;
    } cases[] = {
        {read_until_stopped, {.scheduled = true, .soft_time_limit = 0.02}, "time_limit"},
        {read_until_cut, {.scheduled = true, .time_limit = 0.02}, "time_limit"},
        {stop_and_read, {.scheduled = true}, "aborted"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        free_world(state);
        make_world(state);
        execute(cases[i].read, cases[i].request);
        assert_ending("started", cases[i].reason, true);
        assert_int_equal(assert_states_follow_their_rows(), PAGE_ROWS);
    }
}

static void a_run_stopped_before_it_began_keeps_its_state(void **state)
{
    (void)state;
    prepare((struct run_request){.state = arena_own(&arena, json_pack("{si}", "kept", 1))});
    run_stop(world.run);
    finish();
    assert_ending("started", "aborted", true);
    assert_json(json_at(eof, "ending_state"), "{\"kept\": 1}");
}

static void continue_run(const char *run_id)
{
    execute(read_pages, (struct run_request){.run_id = run_id,
                                             .state_limit = 3,
                                             .state = json_at(eof, "ending_state")});
}

static void requests_of_one_run_add_up(void **state)
{
    (void)state;
    for (int request = 1; request <= 3; request++) {
        continue_run("first");
        assert_ending("started", "state_limit", true);
        assert_int_equal(number_at(eof, "request_progress.streams.apple.record_count"), 30);
        assert_int_equal(number_at(eof, "run_progress.streams.apple.record_count"), 30 * request);
        assert_int_equal(number_at(eof, "run_progress.derived.total_state_count"), 3 * request);
    }
    continue_run("second");
    assert_int_equal(number_at(eof, "run_progress.streams.apple.record_count"), 30);
    assert_int_equal(number_at(world.stored, "apple"), 120);
}

static void the_stored_checkpoint_outranks_the_request(void **state)
{
    static const char stored[] = "{\"apple\": 1, \"pear\": 1}", sent[] = "{\"apple\": 2}";
    static const struct {
        struct run_request request;
        const char *given, *stored_after;
    } cases[] = {
        {{0}, stored, stored},
        {{.trust_state = true}, sent, sent},
        {{.reset_state = true}, "{}", "{}"},
        {{.no_state = true}, sent, stored},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run_request request = cases[i].request;

        json_decref(world.stored);
        world.stored = parsed(stored);
        request.state = arena_own(&arena, json_pack("{s{so}}", "source", "streams", parsed(sent)));
        execute(NULL, request);
        assert_json(world.given, cases[i].given);
        assert_json(json_at(eof, "ending_state.source.streams"), cases[i].given);
        assert_json(world.stored, cases[i].stored_after);
    }
}

static void states_of_deselected_streams_are_dropped(void **state)
{
    static const char kept[] = "{\"apple\": 1, \"apple.a\": 2, \"@global\": {\"cursor\": 3}}";
    json_t *pipeline = plain_pipeline();

    (void)state;
    json_object_update_new(world.stored, parsed(kept));
    json_object_update_new(world.stored, parsed("{\"pear\": 4, \"pear.a\": 5, \"apples\": 6}"));
    json_object_set_new(pipeline, "streams", json_pack("[{ss}]", "name", "apple"));
    execute(NULL, (struct run_request){.pipeline = pipeline});
    assert_json(world.given, kept);
    assert_json(world.stored, kept);
    assert_int_equal(number_at(eof, "ending_state.source.global.cursor"), 3);
}

static bool read_one_failure(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    send_page(request, PAGE_ROWS);
    send_status(request, "error");
    return false;
}

static void a_failed_stream_fails_a_complete_run(void **state)
{
    (void)state;
    execute(read_one_failure, (struct run_request){.checkpoints = true});
    assert_ending("failed", "complete", false);
    assert_json(json_at(eof, "error.code"), "\"stream_failed\"");
    assert_string_equal(json_text(json_at(eof, "error"), "message"), "stream \"apple\": sour");
    assert_true(!last_sent("source_state") && !last_sent("stream_status"));
}

static bool read_inputs(const struct source_request *request, json_t *checkpoint)
{
    (void)checkpoint;
    for (struct input input; record_queue_take_input(request->queue, &input); free(input.text)) {
        assert_string_equal(input.text, "{}");
        send_row(request, 0);
        record_queue_message(request->queue, "ack",
                             json_pack("{sI}", "sequence", (json_int_t)input.sequence));
    }
    return false;
}

static void an_input_is_acknowledged_only_once_committed(void **state)
{
    json_t *each;
    size_t i;

    (void)state;
    world.read = read_inputs;
    world.failing_row = 25;
    prepare((struct run_request){0});
    for (int sequence = 1; sequence <= 30; sequence++)
        run_push(world.run, "{}, and more", 2, sequence);
    finish();
    json_array_foreach (messages, i, each)
        assert_true(number_at(each, "payload.sequence") <= number_at(each, "rows"));
    assert_in_range(number_at(last_sent("ack"), "sequence"), 17, 24);
}

static void each_operation_calls_the_ends_in_order(void **state)
{
    static const struct {
        enum operation operation;
        enum run_sides only;
        const char *failing, *calls, *sent;
    } cases[] = {
        {OPERATION_CHECK, RUN_BOTH_SIDES, NULL, "source.check destination.check ",
         "connection_status"},
        {OPERATION_CHECK, RUN_BOTH_SIDES, "source.check", "source.check destination.check ",
         "connection_status"},
        {OPERATION_CHECK, RUN_DESTINATION_ONLY, NULL, "destination.check ", "connection_status"},
        {OPERATION_DISCOVER, RUN_BOTH_SIDES, NULL, "", "catalog"},
        {OPERATION_SETUP, RUN_BOTH_SIDES, NULL, "identify destination.setup source.setup ",
         "control"},
        {OPERATION_SETUP, RUN_SOURCE_ONLY, NULL, "identify source.setup ", "control"},
        {OPERATION_SETUP, RUN_BOTH_SIDES, "destination.setup", "identify destination.setup ", NULL},
        {OPERATION_TEARDOWN, RUN_BOTH_SIDES, NULL, "identify source.teardown destination.teardown ",
         NULL},
        {OPERATION_TEARDOWN, RUN_DESTINATION_ONLY, NULL, "identify destination.teardown ", NULL},
        {OPERATION_SYNC, RUN_BOTH_SIDES, "identify", "identify ", NULL},
        {OPERATION_SYNC, RUN_BOTH_SIDES, "open", "identify open ", NULL},
        {OPERATION_SYNC, RUN_BOTH_SIDES, "checkpoint", "identify open checkpoint close ", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *failing = world.failing_call = cases[i].failing;

        execute(NULL, (struct run_request){.operation = cases[i].operation, .only = cases[i].only});
        assert_string_equal(buffer_text(&world.calls), cases[i].calls);
        assert_ending(failing ? "failed" : "succeeded", failing ? "error" : "complete", false);
        assert_true(cases[i].sent ? last_sent(cases[i].sent) != NULL : !json_array_size(messages));
        if (failing)
            assert_holds(json_text(json_at(eof, "error"), "message"), failing);
    }
}

static void a_pinned_pipeline_is_torn_down_without_its_key(void **state)
{
    json_t *pipeline = plain_pipeline();

    (void)state;
    execute(NULL, (struct run_request){.operation = OPERATION_SETUP});
    json_object_set(json_at(pipeline, "source"), "scripted",
                    json_at(last_sent("control"), "source_config"));
    world.failing_call = "identify";
    execute(NULL, (struct run_request){
                      .operation = OPERATION_TEARDOWN, .pipeline = pipeline, .drop_data = true});
    assert_string_equal(world.calls.data, "source.teardown destination.drop ");
}

#define IN_WORLD(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORLD(a_state_is_passed_on_after_its_rows),
        IN_WORLD(nothing_follows_a_failed_write),
        IN_WORLD(a_failed_read_keeps_what_it_queued),
        IN_WORLD(linked_states_share_a_commit_past_the_batch_size),
        IN_WORLD(a_query_sees_all_that_was_queued_or_is_released),
        IN_WORLD(a_slow_destination_holds_the_source_back),
        IN_WORLD(a_stopped_run_commits_what_was_in_flight),
        IN_WORLD(a_run_stopped_before_it_began_keeps_its_state),
        IN_WORLD(requests_of_one_run_add_up),
        IN_WORLD(the_stored_checkpoint_outranks_the_request),
        IN_WORLD(states_of_deselected_streams_are_dropped),
        IN_WORLD(a_failed_stream_fails_a_complete_run),
        IN_WORLD(an_input_is_acknowledged_only_once_committed),
        IN_WORLD(each_operation_calls_the_ends_in_order),
        IN_WORLD(a_pinned_pipeline_is_torn_down_without_its_key),
    };

    resolve_set_registry(&test_registry);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
