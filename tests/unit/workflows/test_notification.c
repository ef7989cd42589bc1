/* Three daemons share an outbox. Under any order of news, failures and crashes, all is told. */
#include "tests/unit/unit.h"

#include "common/alloc.h"
#include "workflows/notification.h"

enum { SEEDS = 2000, STEPS = 200, DAEMONS = 3 };

static const char *const claims[DAEMONS] = {"a", "b", "c"};
static const struct error down = {.code = "down"};

struct world {
    struct outbox outbox;
    unsigned untold;        /* the types with news that no message has */
    int written, received;  /* messages are numbered from 1 */
    int in_flight[DAEMONS]; /* the message that each is posting, or 0 */
};

static unsigned pick(unsigned *seed, unsigned count)
{
    return (unsigned)rand_r(seed) % count; /* NOLINT(cert-msc30-c,cert-msc50-cpp) */
}

static void advance(struct world *world, unsigned daemon)
{
    outbox_gather(&world->outbox, world->untold);

    struct notification *head = outbox_head(&world->outbox);

    if (!head || head->run_at > world->outbox.now)
        return;
    if (!head->body) {
        notification_write(head, world->untold & IN(head->type) ? "{}" : NULL);
        world->untold &= ~IN(head->type);
        /* So none is lost, and they arrive in order. */
        assert_int_equal(world->received, world->written);
        world->written += head->body != NULL;
    }
    if (!head->body)
        return;
    for (int other = 0; other < DAEMONS; other++)
        assert_false(world->in_flight[other]);
    notification_claim(head, claims[daemon], world->outbox.now);
    world->in_flight[daemon] = world->written;
}

static void end_post(struct world *world, unsigned daemon, bool is_accepted, bool is_recorded)
{
    struct notification *head = outbox_head(&world->outbox);

    if (is_accepted)
        world->received = world->in_flight[daemon];
    world->in_flight[daemon] = 0;
    assert_string_equal(head->claim, claims[daemon]);
    if (is_recorded)
        notification_finish(head, is_accepted ? DELIVERY_ACCEPTED : DELIVERY_FAILED,
                            is_accepted ? NULL : &down, world->outbox.now, 0.5);
}

static void take_random_step(struct world *world, unsigned *seed)
{
    unsigned daemon = pick(seed, DAEMONS), choice = pick(seed, 10);

    if (choice == 0)
        world->untold ^= IN(pick(seed, NOTIFICATION_TYPE_COUNT));
    else if (choice == 1)
        outbox_resume(&world->outbox, false);
    else if (world->in_flight[daemon])
        end_post(world, daemon, pick(seed, 2), pick(seed, 4));
    else if (choice < 6)
        advance(world, daemon);
    else if (!world->in_flight[0] && !world->in_flight[1] && !world->in_flight[2])
        world->outbox.now += pick(seed, 20) ? (int64_t)pick(seed, 20000) : -86400000L;
}

static void every_history_ends_with_all_told(void **state)
{
    (void)state;
    for (unsigned first = 1; first <= SEEDS; first++) {
        struct world world = {.outbox.now = 1800000000000};
        unsigned seed = first;

        for (int i = 0; i < STEPS; i++)
            take_random_step(&world, &seed);
        for (int i = 0; i < 4 * NOTIFICATION_TYPE_COUNT; i++) {
            for (unsigned daemon = 0; daemon < DAEMONS; daemon++)
                if (world.in_flight[daemon])
                    end_post(&world, daemon, true, true);
            world.outbox.now += 5L * 60 * 1000;
            advance(&world, 0);
        }
        assert_int_equal(world.untold, 0);
        assert_int_equal(world.received, world.written);
        assert_null(outbox_head(&world.outbox));
    }
}

static void only_a_rejected_message_is_ever_dropped(void **state)
{
    (void)state;
    for (enum delivery_result result = DELIVERY_FAILED; result <= DELIVERY_REJECTED; result++) {
        struct outbox outbox = {0};
        struct notification *head;

        outbox_gather(&outbox, IN(NOTIFY_FAILING));
        notification_write(outbox_head(&outbox), "{}");
        while ((head = outbox_head(&outbox)) && head->attempts < 1000) {
            outbox.now = head->run_at;
            notification_claim(head, "a", outbox.now);
            notification_finish(head, result, &down, outbox.now, 0);
            assert_in_range(head->run_at - outbox.now, 1000, 5 * 60 * 1000);
        }
        assert_int_equal(outbox.by_type[NOTIFY_FAILING].attempts,
                         result == DELIVERY_REJECTED ? 20 : 1000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_history_ends_with_all_told),
        cmocka_unit_test(only_a_rejected_message_is_ever_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
