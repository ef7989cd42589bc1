/* The rate limiter, on a clock that the tests move. */
#include "tests/unit/lib/engine/test_engine.h"

#include "engine/rate_limiter.h"

#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START = 1000, BURST = 3 };

static const struct quota account = {1, 25};

static int make_limiter(void **state)
{
    struct error error;

    *state = rate_limiter_new(&error);
    return !*state;
}

static int free_limiter(void **state)
{
    rate_limiter_free(*state);
    return 0;
}

/* Asks every millisecond, and counts the tokens. */
static int take_all(struct rate_limiter *limiter, const struct quota *quotas, size_t count,
                    int from, int seconds)
{
    int taken = 0;

    for (int ms = 0; ms < seconds * 1000; ms++)
        taken += rate_limiter_take(limiter, quotas, count, from + ms / 1000.0) == 0;
    return taken;
}

static void no_span_of_time_is_above_the_rate(void **state)
{
    unsigned short seed[3] = {4};
    double taken_at[1000], now = START;

    for (size_t count = 0; count < COUNT_OF(taken_at);) {
        double wait = rate_limiter_take(*state, &account, 1, now);

        if (wait > 0) {
            now += wait + 1e-9;
            assert_true(rate_limiter_take(*state, &account, 1, now) == 0);
        }
        taken_at[count++] = now;
        for (size_t i = 0; i < count; i++)
            assert_true((double)(count - i) <= BURST + (now - taken_at[i]) * account.rate + 1e-6);
        now += erand48(seed) * (random_below(seed, 20) ? 0.02 : 3);
    }
}

static void the_tightest_quota_rules_and_a_refusal_costs_nothing(void **state)
{
    const struct quota both[] = {account, {2, 5}};
    int narrow = 0, wide = 0;

    for (int ms = 0; ms < 10000; ms++) {
        narrow += rate_limiter_take(*state, both, 2, START + ms / 1000.0) == 0;
        wide += ms % 100 == 0 && rate_limiter_take(*state, &account, 1, START + ms / 1000.0) == 0;
    }
    assert_in_range(narrow, 50, 50 + BURST);
    assert_in_range(wide, 99, 100);
}

static void keys_that_want_one_slot_keep_their_own_rates(void **state)
{
    const struct quota other = {account.key + (1ULL << 32), 25};

    assert_in_range(take_all(*state, &account, 1, START, 1), 25, 25 + BURST);
    assert_true(rate_limiter_until_full(*state, &other, 1, START + 1) == 0);
    assert_true(rate_limiter_until_full(*state, &account, 1, START + 1) > 0);
    assert_true(rate_limiter_until_full(*state, &account, 1, START + 1.2) == 0);
}

static void two_processes_share_one_rate(void **state)
{
    pid_t child = fork();
    struct error error;
    int status;

    assert_true(child >= 0);
    if (!child) {
        struct rate_limiter *own =
            rate_limiter_attach(dup(rate_limiter_descriptor(*state)), &error);

        _exit(own ? take_all(own, &account, 1, START, 8) : 255);
    }
    int taken = take_all(*state, &account, 1, START, 8);

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_in_range(taken + WEXITSTATUS(status), 200, 200 + BURST);
}

static void refusals_slow_it_down_and_it_recovers(void **state)
{
    /* Refusals that come together count once. */
    for (int i = 0; i < 20; i++)
        rate_limiter_slow_down(*state, &account, START);
    assert_in_range(take_all(*state, &account, 1, START, 1), 23, 24 + BURST);
    rate_limiter_slow_down(*state, &account, START + 1);
    assert_in_range(take_all(*state, &account, 1, START + 1, 1), 16, 21);
    for (int second = 2; second <= 30; second++)
        rate_limiter_slow_down(*state, &account, START + second);
    assert_in_range(take_all(*state, &account, 1, START + 30, 2), 6, 8 + BURST);
    assert_in_range(take_all(*state, &account, 1, START + 46, 4), 100, 100 + BURST);
}

static void a_backoff_halves_the_rate_for_long_and_can_be_handed_on(void **state)
{
    static const struct quota live = {1, 50}, next_run = {2, 50};

    for (int i = 0; i < 20; i++)
        rate_limiter_back_off(*state, &live, START);
    assert_in_range(take_all(*state, &live, 1, START, 2), 50, 50 + BURST);
    assert_in_range(take_all(*state, &live, 1, START + 300, 2), 50, 57 + BURST);
    rate_limiter_back_off_for(*state, &next_run,
                              rate_limiter_backoff_left(*state, &live, START + 300), START + 300);
    assert_in_range(take_all(*state, &next_run, 1, START + 300, 2), 50, 57 + BURST);
    for (int second = 310; second <= 400; second += 10)
        rate_limiter_back_off(*state, &live, START + second);
    assert_in_range(take_all(*state, &live, 1, START + 400, 2), 25, 25 + BURST);
    assert_in_range(take_all(*state, &live, 1, START + 4000, 2), 100, 100 + BURST);
}

enum { ENDPOINTS = 400 };

/* Books as a store does. The last bucket is the account's. */
struct bookings {
    struct quota quotas[ENDPOINTS + 1];
    double free_at[ENDPOINTS + 1], now;
};

static double book(void *context, uint64_t key, double seconds)
{
    struct bookings *bookings = context;
    size_t i = 0;

    while (bookings->quotas[i].key != key)
        i++;

    double begins = fmax(bookings->free_at[i], bookings->now);

    bookings->free_at[i] = begins + seconds;
    return begins - bookings->now;
}

static void every_endpoint_gets_its_share_of_reserved_tokens(void **state)
{
    unsigned short seed[3] = {9};
    struct bookings bookings = {0};
    int taken[ENDPOINTS] = {0};

    for (size_t i = 0; i <= ENDPOINTS; i++)
        bookings.quotas[i] = (struct quota){(uint64_t)nrand48(seed), i < ENDPOINTS ? 25 : 1e6};
    rate_limiter_set_reserver(*state, &(struct reserver){book, &bookings});
    for (int tick = 0; tick < 200; tick++)
        for (size_t i = 0; i < ENDPOINTS; i++) {
            const struct quota both[] = {bookings.quotas[i], bookings.quotas[ENDPOINTS]};

            bookings.now = START + (tick + (double)i / ENDPOINTS) / 100;
            taken[i] += rate_limiter_take(*state, both, 2, bookings.now) == 0;
        }
    for (size_t i = 0; i < ENDPOINTS; i++)
        assert_in_range(taken[i], 50, 50 + BURST);
}

#define WITH_LIMITER(test) cmocka_unit_test_setup_teardown(test, make_limiter, free_limiter)

int test_rate_limiters(void)
{
    const struct CMUnitTest tests[] = {
        WITH_LIMITER(no_span_of_time_is_above_the_rate),
        WITH_LIMITER(the_tightest_quota_rules_and_a_refusal_costs_nothing),
        WITH_LIMITER(keys_that_want_one_slot_keep_their_own_rates),
        WITH_LIMITER(two_processes_share_one_rate),
        WITH_LIMITER(refusals_slow_it_down_and_it_recovers),
        WITH_LIMITER(a_backoff_halves_the_rate_for_long_and_can_be_handed_on),
        WITH_LIMITER(every_endpoint_gets_its_share_of_reserved_tokens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
