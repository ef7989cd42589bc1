#include "fleet/schedule_timer.h"

#include "common/clock.h"
#include "common/timer.h"
#include "store/schedules.h"
#include "store/states.h"
#include "workflows/commands.h"

#include <math.h>

/* The store's clock can jump, and other daemons change schedules without a call. */
enum { LONGEST_SLEEP = MINUTE, SLEEP_AFTER_FAILURE = 5 };

struct firing {
    LIST_ENTRY(firing) link;
    struct schedule_timer *timer;
    char *pipeline_id;
};

struct schedule_timer {
    struct store *store;
    struct scheduler *scheduler;
    int most_started;
    struct event *wake;
    LIST_HEAD(, firing) firings;
    bool is_looking, looks_again, has_failed, is_stopped;

    /* The store's thread has these while `is_looking`. */
    int64_t sound_at; /* the store's last time at which no schedule was from the future */
    int64_t now;
    struct due_schedules due;
};

static const struct lookup *const fire_lookups[] = {STATE_LOOKUPS, NULL};

static void fire_work(struct transaction *transaction, void *context)
{
    struct pipeline_state *state =
        states_load(transaction, ((const struct firing *)context)->pipeline_id);

    if (!state)
        return;
    workflow_fire_schedule(state);
    states_save(transaction, state);
}

static void firing_free(struct firing *firing)
{
    LIST_REMOVE(firing, link);
    free(firing->pipeline_id);
    free(firing);
}

static void on_fired(void *context, const struct error *error)
{
    struct firing *firing = context;
    struct schedule_timer *timer = firing->timer;

    if (error)
        log_error(LOG_WARN, firing->pipeline_id, "cannot start a schedule", error);
    timer->has_failed |= error != NULL;
    firing_free(firing);
    if (!LIST_EMPTY(&timer->firings))
        return;
    scheduler_wake(timer->scheduler);
    timer_start(timer->wake, timer->has_failed ? SLEEP_AFTER_FAILURE : 0);
}

static void fire(struct schedule_timer *timer, const char *pipeline_id)
{
    struct firing *firing = xmalloc(sizeof *firing);

    *firing = (struct firing){.timer = timer, .pipeline_id = xstrdup(pipeline_id)};
    LIST_INSERT_HEAD(&timer->firings, firing, link);
    store_submit_step(timer->store, pipeline_id, fire_lookups, fire_work, on_fired, firing);
}

static void look_work(struct transaction *transaction, void *context)
{
    struct schedule_timer *timer = context;

    timer->now = transaction->now;
    if (transaction->now < timer->sound_at &&
        (timer->due = schedules_from_the_future(transaction)).count)
        return;
    timer->due = schedules_due(transaction, timer->most_started);
    if (!transaction_failed(transaction))
        timer->sound_at = transaction->now;
}

/* The scheduler logs it when the store is down. */
static void on_looked(void *context, const struct error *error)
{
    struct schedule_timer *timer = context;
    const struct due_schedules *due = &timer->due;

    timer->is_looking = timer->has_failed = false;
    if (error && !store_failure_is_transient(error))
        log_error(LOG_WARN, NULL, "cannot look for due schedules", error);
    if (error || timer->is_stopped) {
        timer_start(timer->wake, SLEEP_AFTER_FAILURE);
        return;
    }
    for (size_t i = 0; i < due->count; i++)
        fire(timer, due->pipeline_ids[i]);

    double next = due->next_at ? (double)(due->next_at - timer->now + 1) / 1000 : INFINITY;

    timer_start(timer->wake, timer->looks_again ? 0 : fmin(next, LONGEST_SLEEP));
}

EVENT_CALLBACK(on_wake)
{
    struct schedule_timer *timer = context;

    timer->looks_again = timer->is_looking;
    if (timer->is_looking || timer->is_stopped || !LIST_EMPTY(&timer->firings))
        return;
    timer->is_looking = true;
    store_submit_read(timer->store, NULL, NULL, look_work, on_looked, timer);
}

static void on_schedules_changed(void *context)
{
    event_active(((struct schedule_timer *)context)->wake, 0, 0);
}

struct schedule_timer *schedule_timer_new(struct event_base *loop, struct store *store,
                                          struct scheduler *scheduler, int most_started)
{
    struct schedule_timer *timer = xmalloc(sizeof *timer);

    *timer = (struct schedule_timer){
        .store = store,
        .scheduler = scheduler,
        .most_started = most_started,
        .wake = must_allocate(evtimer_new(loop, on_wake, timer)),
        .sound_at = INT64_MAX, /* the clock may have been set back while no daemon ran */
    };
    store_watch(store, TOPIC_SCHEDULES, on_schedules_changed, timer);
    timer_start(timer->wake, 0);
    return timer;
}

void schedule_timer_free(struct schedule_timer *timer)
{
    if (!timer)
        return;
    for (struct firing *firing = LIST_FIRST(&timer->firings), *next; firing; firing = next) {
        next = LIST_NEXT(firing, link);
        firing_free(firing);
    }
    event_free(timer->wake);
    free(timer);
}

void schedule_timer_stop(struct schedule_timer *timer)
{
    timer->is_stopped = true;
}
