#include "tests/unit/unit.h"

#include "common/json.h"
#include "scheduler/outcome.h"

#define PASSING "{\"error\": {\"kind\": \"passing\", \"code\": \"timeout\"}}"
#define SOURCE(loaded)                                                                             \
    "\"run_progress\": {\"source\": {\"loaded\": " loaded ", \"next_run_in\": 40}}"

static struct outcome judge(const char *eof_text, struct attempt attempt)
{
    AUTO_JSON json_t *eof = json_loads(eof_text, 0, NULL);

    assert_non_null(eof);
    attempt.eof = eof;
    return outcome_judge(&attempt);
}

static void each_ending_has_its_event_and_delay(void **state)
{
    enum { UNDECIDED = TRIGGER_COUNT };
    static const struct {
        enum step step;
        const char *eof;
        int trigger, delay, failures;
    } cases[] = {
        {STEP_SETUP, "{}", ON_SET_UP, 0, 0},
        {STEP_SETUP, "{\"has_more\": true}", UNDECIDED, 0, 3},
        {STEP_TEARDOWN, "{}", ON_TORN_DOWN, 0, 0},
        {STEP_TEARDOWN, "{\"has_more\": true}", UNDECIDED, 0, 3},
        {STEP_SYNC, "{" SOURCE("true") "}", ON_LOADED, 40, 0},
        {STEP_SYNC, "{\"has_more\": true, " SOURCE("true") "}", ON_LOADED, 0, 0},
        {STEP_SYNC, "{\"has_more\": true, " SOURCE("false") "}", ON_LOADING, 0, 0},
        {STEP_SYNC, "{\"has_more\": true}", UNDECIDED, 0, 3},
        {STEP_SYNC, "{\"has_more\": true, \"reason\": \"time_limit\", " SOURCE("false") "}",
         ON_LOADING, 8, 4},
        {STEP_SYNC, PASSING, UNDECIDED, 8, 4},
        {STEP_SYNC, "{\"error\": {\"kind\": \"fenced\"}}", UNDECIDED, 8, 4},
        {STEP_SYNC, "{\"error\": {\"kind\": \"blocked\"}}", ON_BLOCKED, 2, 4},
        {STEP_SETUP, "{\"error\": {\"kind\": \"invalid\"}}", ON_BLOCKED, 2, 4},
        {STEP_SYNC,
         "{\"error\": {\"kind\": \"blocked\", \"code\": \"stream_failed\"}, " SOURCE("true") "}",
         ON_STREAM_FAILED, 40, 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome =
            judge(cases[i].eof, (struct attempt){.step = cases[i].step, .failures = 3});

        assert_int_equal(outcome.decided ? (int)outcome.trigger : UNDECIDED, cases[i].trigger);
        assert_int_equal(outcome.delay, cases[i].delay);
        assert_int_equal(outcome.failures, cases[i].failures);
    }
}

static void backoff_doubles_to_five_minutes_and_progress_resets_it(void **state)
{
    int expected = 1;

    (void)state;
    for (int64_t failures = 0; failures < 2000; failures++) {
        struct attempt attempt = {.step = STEP_SYNC, .failures = failures};

        assert_int_equal(judge(PASSING, attempt).delay, expected);
        attempt.chance = 1;
        assert_float_equal(judge(PASSING, attempt).delay, expected * 0.75, 0.001);
        attempt.progressed = true;
        assert_float_equal(judge(PASSING, attempt).delay, 0.75, 0.001);
        expected = expected < 150 ? expected * 2 : 300;
    }
}

static void a_fault_that_needs_a_person_is_retried_as_late_as_it_is_old(void **state)
{
    static const int delays[][2] = {{0, 2}, {30, 30}, {900, 900}, {86400, 3600}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        struct attempt attempt = {.step = STEP_SYNC, .failing_for = delays[i][0]};

        assert_int_equal(judge("{\"error\": {\"kind\": \"blocked\"}}", attempt).delay,
                         delays[i][1]);
    }
}

static void jitter_never_makes_a_poll_early(void **state)
{
    struct attempt attempt = {.step = STEP_SYNC, .chance = 1};

    (void)state;
    assert_float_equal(judge("{" SOURCE("true") "}", attempt).delay, 42, 0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_has_its_event_and_delay),
        cmocka_unit_test(backoff_doubles_to_five_minutes_and_progress_resets_it),
        cmocka_unit_test(a_fault_that_needs_a_person_is_retried_as_late_as_it_is_old),
        cmocka_unit_test(jitter_never_makes_a_poll_early),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
