/* The breaker, driven as client.c drives it, on a simulated clock. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "connectors/stripe/http/breaker.h"

enum { REQUESTS = 70, RETRY_SECONDS = 30, TICKS_PER_SECOND = 100 };

struct trial {
    int sent;
    double ended_at;
    bool got_through;
};

/* All requests but the last fail. It is over once that one has gone, or the breaker gives up. */
static struct trial try_all(struct breaker breaker, bool last_works, uint32_t *seed)
{
    int failures[REQUESTS] = {0};
    double not_before[REQUESTS] = {0};
    struct trial trial = {0};

    for (int tick = 0; !trial.got_through && !breaker_gives_up(&breaker, RETRY_SECONDS); tick++) {
        double now = trial.ended_at = (double)tick / TICKS_PER_SECOND;

        for (uintptr_t i = 0; i < REQUESTS; i++) {
            bool held = breaker_holds(&breaker, failures[i], now, RETRY_SECONDS);

            if (now < not_before[i] || (held && now < breaker_turn(&breaker, failures[i], i * 16)))
                continue;
            if (held)
                breaker_note_probe(&breaker, now, (uint32_t)rand_r(seed));
            trial.sent++;
            trial.got_through |= last_works && i == REQUESTS - 1;
            breaker_note_failure(&breaker, now);
            not_before[i] = now + breaker_backoff(++failures[i]);
        }
    }
    return trial;
}

static void an_outage_costs_few_requests(void **state)
{
    uint32_t seed = 1;
    struct trial from_start = try_all((struct breaker){0}, false, &seed);
    struct trial midway = try_all((struct breaker){.has_worked = true}, false, &seed);

    (void)state;
    assert_in_range(from_start.sent, 5, 10);
    assert_in_range(midway.sent, REQUESTS, REQUESTS + 15);
    assert_true(from_start.ended_at <= RETRY_SECONDS && midway.ended_at <= 2 * RETRY_SECONDS);
}

static void broken_endpoints_cannot_keep_another_from_its_turn(void **state)
{
    uint32_t seed = 1;
    struct trial trial = try_all((struct breaker){.has_worked = true}, true, &seed);

    (void)state;
    assert_true(trial.got_through && trial.ended_at == 0);
    for (int runs = 0; !try_all((struct breaker){0}, true, &seed).got_through; runs++)
        assert_in_range(runs, 0, 50);
}

static void scattered_failures_hold_nothing(void **state)
{
    struct breaker breaker = {0};

    (void)state;
    for (int second = 0; second < 100; second++) {
        if (second % 5)
            breaker_note_failure(&breaker, second);
        else
            breaker_note_answer(&breaker);
        assert_false(breaker_holds(&breaker, true, second, RETRY_SECONDS));
    }
}

int test_breaker(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outage_costs_few_requests),
        cmocka_unit_test(broken_endpoints_cannot_keep_another_from_its_turn),
        cmocka_unit_test(scattered_failures_hold_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
