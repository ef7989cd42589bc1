/* Timers, driven as the backfill drives them, over rows that turn at random times. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "common/json.h"
#include "connectors/stripe/backfill/allowance.h"
#include "connectors/stripe/core/timers.h"

enum { ROWS = 300, SEEDS = 50, LIFE = 100000 };

struct row {
    int64_t created, turns_at;
    bool has_turned; /* in the copy */
};

static void read_row(struct timers *timers, const struct resource *resource, struct row *row,
                     int64_t now)
{
    row->has_turned = row->turns_at <= now;
    if (!row->has_turned)
        timers_add(timers,
                   (struct timer){resource, row->turns_at, row->created, row->created + 1, false},
                   now);
}

static void save_and_restore(struct timers *timers)
{
    AUTO_JSON json_t *json = timers_to_json(timers);

    timers_release(timers);
    *timers = (struct timers){0};
    timers_from_json(timers, json, resources_builtin());
}

/* One walk in four is cut short, and its own state is lost. */
static void walk(struct timers *timers, const struct resource *resource, struct row *rows,
                 int64_t now, uint32_t *seed)
{
    struct timer span = timers_due_span(timers, resource, now);
    size_t end = rand_r(seed) % 4 ? ROWS : (size_t)rand_r(seed) % ROWS;

    span.due = now;
    timers_take(timers, &span);
    for (size_t i = 0; i < end; i++)
        if (rows[i].created >= span.gte && rows[i].created < span.lt)
            read_row(timers, resource, &rows[i], now);
    save_and_restore(timers);
    if (end == ROWS)
        timers_finish(timers, resource, now, 0);
}

static void no_turn_is_missed_and_the_timers_stay_few(void **state)
{
    const struct resource *coupon = resources_find(resources_builtin(), "coupon");
    const struct resource *other = resources_find(resources_builtin(), "file_link");

    (void)state;
    for (uint32_t number = 1, seed; (seed = number) <= SEEDS; number++) {
        struct timers timers = {0};
        struct row rows[ROWS];

        timers_add(&timers, (struct timer){other, 5, 0, 1, false}, 0);
        for (size_t i = 0; i < ROWS; i++) {
            rows[i] = (struct row){rand_r(&seed) % LIFE, 1 + rand_r(&seed) % LIFE, false};
            read_row(&timers, coupon, &rows[i], 0);
        }
        for (int64_t now = 0; timers.count > 1; now += rand_r(&seed) % (LIFE / 10)) {
            while (timers_due_at(&timers, coupon) <= now)
                walk(&timers, coupon, rows, now, &seed);
            assert_true(timers.count <= TIMER_LIMIT + 1);
            for (size_t i = 0; i < ROWS; i++)
                assert_int_equal(rows[i].has_turned, rows[i].turns_at <= now);
        }
        assert_int_equal(timers_due_at(&timers, other), 5);
        timers_release(&timers);
    }
}

static void the_share_of_the_allowance_leaves_room_for_polls(void **state)
{
    (void)state;
    assert_int_equal(allowance_share(10000, false), 5000);
    assert_int_equal(allowance_share(10000, true), 1000);
    assert_int_equal(allowance_share(500000, true), 250000);
}

int test_timers(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_turn_is_missed_and_the_timers_stay_few),
        cmocka_unit_test(the_share_of_the_allowance_leaves_room_for_polls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
