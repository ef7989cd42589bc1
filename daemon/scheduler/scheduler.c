#include "scheduler/scheduler.h"

#include "common/clock.h"
#include "common/health.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "scheduler/reservations.h"
#include "scheduler/steps.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/pipelines.h"

#include <math.h>
#include <sys/param.h>
#include <unistd.h>

/* A worker's heartbeat comes every second, and a busy machine may delay a few. */
enum { LEAST_PATIENCE = 5 };
/* Seconds between looks at a shared store. */
enum { QUICK_LOOK = 1, SLOW_LOOK = 5 };
/* Seconds by which the store's clock must move to have jumped. */
enum { LEAST_JUMP = 30 };
static const double LONGEST_REST = 0.2;

struct scheduler {
    struct crew crew;
    struct scheduler_settings settings;
    json_t *lease;
    struct event *pruner;
    double tick_began, rests_until, next_sweep, prunes_from; /* on the monotonic clock */
    double asked_at;              /* when the tick began, in seconds since boot */
    double least_lead, most_lead; /* of the store's clock over that one, at the last tick */
    bool rewinds;                 /* the next tick mends what a clock that went back has left */
    bool ticking, tick_again;
};

/* A quarter of any limit is kept for short jobs, so that first loads cannot hold up changes. */
static int heavy_share(int limit)
{
    return MAX(1, limit - MAX(1, limit / 4));
}

static bool is_job_of(const json_t *job, const json_t *ticket)
{
    return job && !json_differ_at(job, ticket, "id") && !json_differ_at(job, ticket, "epoch");
}

static json_t *job_of(const json_t *jobs, const json_t *ticket)
{
    json_t *job;
    size_t i;

    json_array_foreach (jobs, i, job)
        if (is_job_of(job, ticket))
            return job;
    return NULL;
}

static void renew_leases(struct transaction *transaction, json_t *tick, json_t *result)
{
    json_t *owned = jobs_owned(transaction, json_object_get(tick, "lease")), *ticket;
    size_t i;

    json_array_foreach (json_object_get(tick, "held"), i, ticket) {
        json_t *job = job_of(owned, ticket);

        if (job)
            jobs_renew(transaction, job, json_object_get(tick, "lease"));
        if (!job || json_int_or(job, "interrupted", 0))
            json_array_append(json_object_get(result, job ? "interrupted" : "lost"), ticket);
        else if (json_int_or(job, "last_event", 0) > json_int_or(ticket, "pushed", 0))
            json_array_append(json_object_get(result, "has_events"), ticket);
    }
}

/* All of the scheduler's business with the store, as one transaction. */
static json_t *tick_work(struct transaction *transaction, json_t *tick)
{
    json_t *result = json_pack("{s[] s[] s[]}", "lost", "interrupted", "has_events");
    json_t *lease = json_object_get(tick, "lease"), *abandoned, *job;
    int connections = (int)json_int_or(tick, "connections", 1);
    struct claim_limits limits = {(int)json_int_or(tick, "room", 0),
                                  (int)json_int_or(tick, "heavy_room", 0), connections,
                                  heavy_share(connections)};
    size_t i;

    if (transaction->driver->end_frozen && json_flag_or(tick, "sweeps", false))
        transaction_rows(transaction, transaction->driver->end_frozen, NULL);
    if (json_flag_or(tick, "rewinds", false))
        jobs_rewind(transaction, lease, LEAST_JUMP * 1000L);
    renew_leases(transaction, tick, result);
    abandoned = jobs_abandoned(transaction, lease);
    json_array_foreach (abandoned, i, job)
        steps_take_back(transaction, job);
    json_object_set(result, "claimed", jobs_claim(transaction, lease, limits));
    /* No more runs can be made to give way than there are. */
    json_object_update(
        result, jobs_outlook(transaction, json_array_size(json_object_get(tick, "held")) + 1));
    json_object_set_new(result, "now", json_integer(transaction->now));
    return result;
}

static struct runner *find_runner(struct scheduler *scheduler, const json_t *ticket)
{
    struct runner *runner;

    TAILQ_FOREACH (runner, &scheduler->crew.runners, link)
        if (!runner->ended && is_job_of(runner->job, ticket))
            break;
    return runner;
}

static void for_each_holder(struct scheduler *scheduler, const json_t *tickets,
                            void (*action)(struct runner *))
{
    json_t *ticket;
    size_t i;

    json_array_foreach (tickets, i, ticket) {
        struct runner *runner = find_runner(scheduler, ticket);

        if (runner)
            action(runner);
    }
}

static void start_job(struct scheduler *scheduler, json_t *job)
{
    AUTO_JSON json_t *unclaimed =
        json_pack("{sO si}", "id", json_object_get(job, "id"), "epoch", 0);
    struct runner *runner = find_runner(scheduler, unclaimed);

    if (!runner) {
        runner = runner_new(&scheduler->crew, NULL, NULL);
        /* An attended job's client may have left while it was being claimed. */
        runner->stopped = scheduler->crew.draining || json_int_or(job, "attended", 0);
    }
    runner_start(runner, job);
}

/* Stops at most as many runs as there are others waiting. */
static void take_turns(struct scheduler *scheduler, const json_t *result)
{
    int64_t short_waiting = json_int_or(result, "short_waiting", 0);
    int64_t waiting =
        json_int_or(result, "waiting", 0) + (int64_t)pool_figures(scheduler->crew.pool).waiting;
    struct runner *runner;

    TAILQ_FOREACH (runner, &scheduler->crew.runners, link) {
        if (short_waiting && runner_evict(runner))
            short_waiting--;
        if (waiting && runner_yield(runner, scheduler->settings.time_slice))
            waiting--;
    }
}

static void deliver(struct runner *runner)
{
    delivery_continue(&runner->delivery);
}

/* Other daemons call when a job is due at once, but not when they have no room for a later one. */
static double seconds_between_looks(const struct scheduler *scheduler, const json_t *result)
{
    if (json_int_or(result, "waiting", 0) || !store_is_listening(scheduler->crew.store))
        return QUICK_LOOK;
    return SLOW_LOOK;
}

static double seconds_to_sleep(const struct scheduler *scheduler, const json_t *result)
{
    double next = fmin(json_number_or(result, "next_at", INFINITY),
                       json_number_or(result, "next_expiry", INFINITY));
    double until_due = (next - json_number_or(result, "now", 0)) / 1000;
    /* The store's clock can jump. */
    double longest = scheduler->settings.lease;

    if (store_driver(scheduler->crew.store)->shared)
        longest = fmin(longest, seconds_between_looks(scheduler, result));
    if (!TAILQ_EMPTY(&scheduler->crew.runners))
        longest =
            fmin(longest, fmin(scheduler->settings.lease, scheduler->settings.time_slice) / 3);
    if (json_int_or(result, "short_waiting", 0))
        longest = fmin(longest, QUICK_LOOK);
    return fmin(until_due + 0.001, longest);
}

/* The store read its clock at some moment of the tick, which bounds its lead. */
static void watch_clock(struct scheduler *scheduler, double store_now)
{
    double least = store_now - clock_since_boot(), most = store_now - scheduler->asked_at;
    double forward = least - scheduler->most_lead, back = scheduler->least_lead - most;
    struct error jump;

    scheduler->least_lead = least;
    scheduler->most_lead = most;
    scheduler->rewinds = back > LEAST_JUMP;
    if (fmax(forward, back) <= LEAST_JUMP)
        return;
    scheduler->tick_again = true;
    /* If the new time is wrong, pruning by it would take what should be kept. */
    scheduler->prunes_from = clock_monotonic() + DAY;
    error_set(&jump, ERROR_TRANSIENT, "clock_jumped", "the store's clock jumped %s by %s",
              scheduler->rewinds ? "back" : "forward", duration_format(fmax(forward, back)).text);
    error_hint(&jump, "check the time: while it is over 5 minutes off, webhooks are refused and "
                      "changes come by polling");
    log_write(LOG_WARN, json_pack("{ss}", "hint", jump.hint), "%s", jump.message);
    health_note(&jump, false);
}

static void on_ticked(void *context, json_t *result, const struct error *error)
{
    struct scheduler *scheduler = context;
    json_t *job;
    size_t i;
    double now = clock_monotonic();

    scheduler->ticking = false;
    /* Ticks go first, so without a rest they would take over a store that is far away. */
    if (store_driver(scheduler->crew.store)->shared)
        scheduler->rests_until = now + fmin(2 * (now - scheduler->tick_began), LONGEST_REST);
    if (error) {
        log_write(LOG_ERROR, json_pack("{ss*}", "hint", *error->hint ? error->hint : NULL),
                  "cannot claim or renew jobs: %s", error->message);
        timer_start(scheduler->crew.wake, 1);
        return;
    }
    watch_clock(scheduler, json_number_or(result, "now", 0) / 1000);
    for_each_holder(scheduler, json_object_get(result, "lost"), runner_abandon);
    for_each_holder(scheduler, json_object_get(result, "interrupted"), runner_stop);
    for_each_holder(scheduler, json_object_get(result, "has_events"), deliver);
    take_turns(scheduler, result);
    json_array_foreach (json_object_get(result, "claimed"), i, job)
        start_job(scheduler, job);
    timer_start(scheduler->crew.wake,
                scheduler->tick_again ? 0 : seconds_to_sleep(scheduler, result));
}

EVENT_CALLBACK(tick)
{
    struct scheduler *scheduler = context;

    if ((scheduler->tick_again = scheduler->ticking))
        return;
    if (clock_monotonic() < scheduler->rests_until) {
        timer_start(scheduler->crew.wake, scheduler->rests_until - clock_monotonic());
        return;
    }

    struct pool_figures pool = pool_figures(scheduler->crew.pool);
    int room = scheduler->settings.workers - (int)(pool.busy + pool.waiting);
    int heavy_room = heavy_share(scheduler->settings.workers);
    json_t *held = json_array();
    struct runner *runner;

    TAILQ_FOREACH (runner, &scheduler->crew.runners, link) {
        if (runner->job)
            json_array_append_new(held, runner_ticket(runner));
        room -= runner->beginning;
        heavy_room -= runner->started > 0 && json_int_or(runner->job, "heavy", 0);
    }
    scheduler->ticking = true;
    scheduler->tick_began = clock_monotonic();
    scheduler->asked_at = clock_since_boot();

    bool sweeps = scheduler->tick_began >= scheduler->next_sweep;

    if (sweeps)
        scheduler->next_sweep = scheduler->tick_began + SLOW_LOOK;
    store_submit_first(scheduler->crew.store, tick_work,
                       json_pack("{sb sb sO so si si si}", "rewinds", scheduler->rewinds, "sweeps",
                                 sweeps, "lease", scheduler->lease, "held", held, "room",
                                 scheduler->crew.draining ? 0 : room, "heavy_room", heavy_room,
                                 "connections", scheduler->settings.connections),
                       on_ticked, scheduler);
}

void scheduler_wake(struct scheduler *scheduler)
{
    event_active(scheduler->crew.wake, 0, 0);
}

void scheduler_deliver(struct scheduler *scheduler, const char *pipeline_id)
{
    struct runner *runner;

    TAILQ_FOREACH (runner, &scheduler->crew.runners, link)
        if (text_equal(json_text(runner->job, "pipeline_id"), pipeline_id))
            deliver(runner);
}

static void on_called(void *context, const json_t *called)
{
    struct scheduler *scheduler = context;

    if (json_object_get(called, "") ||
        json_object_get(called, json_text(scheduler->lease, "owner")))
        scheduler_wake(scheduler);
}

static void on_borrow(void *context, json_t *request)
{
    loans_book(&((struct scheduler *)context)->crew, request);
}

static void on_pool_changed(void *context)
{
    scheduler_wake(context);
}

static json_t *prune_work(struct transaction *transaction, json_t *arguments)
{
    (void)arguments;
    journal_prune(transaction);
    return NULL;
}

static void on_pruned(void *context, json_t *result, const struct error *error)
{
    (void)result;
    if (error)
        log_write(LOG_WARN, NULL, "cannot prune history, logs and jobs: %s", error->message);
    timer_start(context, HOUR);
}

EVENT_CALLBACK(prune)
{
    struct scheduler *scheduler = context;

    if (clock_monotonic() < scheduler->prunes_from)
        timer_start(scheduler->pruner, HOUR);
    else
        store_submit(scheduler->crew.store, prune_work, NULL, on_pruned, scheduler->pruner);
}

struct scheduler *scheduler_new(struct event_base *loop, struct store *store,
                                const struct scheduler_settings *settings, struct error *error)
{
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler);
    struct pool_settings pool = {(size_t)settings->workers, fmax(settings->lease, LEAST_PATIENCE),
                                 on_pool_changed, scheduler,
                                 store_driver(store)->shared ? on_borrow : NULL};

    scheduler->settings = *settings;
    scheduler->least_lead = -INFINITY;
    scheduler->most_lead = INFINITY;
    scheduler->rewinds = true; /* it may have been set back while no daemon ran */
    scheduler->lease =
        json_pack("{so sI}", "owner", json_sprintf("%d-%08x", getpid(), arc4random()), "lease_ms",
                  (json_int_t)(settings->lease * 1000));
    scheduler->pruner = must_allocate(evtimer_new(loop, prune, scheduler));
    scheduler->crew = (struct crew){
        .loop = loop,
        .store = store,
        .patience = pool.patience,
        .pool = pool_new(loop, &pool, error),
        .totals = json_pack("{sf sf sf}", "records", 0.0, "requests", 0.0, "throttled", 0.0),
        .wake = must_allocate(evtimer_new(loop, tick, scheduler)),
    };
    TAILQ_INIT(&scheduler->crew.runners);
    if (!scheduler->crew.pool) {
        scheduler_free(scheduler);
        return NULL;
    }
    store_listen(store, on_called, scheduler);
    scheduler_wake(scheduler);
    /* Not at once: after a boot, the clock may still be wrong. */
    timer_start(scheduler->pruner, HOUR);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    pool_free(scheduler->crew.pool);
    event_free(scheduler->crew.wake);
    event_free(scheduler->pruner);
    json_decref(scheduler->crew.totals);
    json_decref(scheduler->lease);
    free(scheduler);
}

struct pool *scheduler_pool(const struct scheduler *scheduler)
{
    return scheduler->crew.pool;
}

json_t *scheduler_totals(const struct scheduler *scheduler)
{
    return scheduler->crew.totals;
}

static json_t *attend_work(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id"), *kind = json_text(arguments, "kind");

    if (!pipelines_require(transaction, id))
        return NULL;
    jobs_interrupt(transaction, id, false);
    return json_incref(jobs_add(transaction, id, kind, step_named(kind) == STEP_SYNC,
                                json_object_get(arguments, "lease")));
}

static void on_attending(void *context, json_t *job, const struct error *error)
{
    struct runner *runner = context;

    runner->job = json_incref(job);
    if (error || runner->stopped)
        runner_fail(runner, error);
    event_active(runner->crew->wake, 0, 0);
}

struct runner *queue_attend(struct scheduler *scheduler, const char *pipeline_id, const char *kind,
                            json_t *options, const struct task_observer *client)
{
    struct runner *runner = runner_new(&scheduler->crew, options, client);

    runner->stopped = scheduler->crew.draining;
    store_submit(
        scheduler->crew.store, attend_work,
        json_pack("{ss ss sO}", "id", pipeline_id, "kind", kind, "lease", scheduler->lease),
        on_attending, runner);
    return runner;
}

void scheduler_drain(struct scheduler *scheduler, bool by_force)
{
    struct runner *runner;

    scheduler->crew.draining = true;
    TAILQ_FOREACH (runner, &scheduler->crew.runners, link)
        runner_stop(runner);
    pool_drain(scheduler->crew.pool, by_force);
}

bool scheduler_is_drained(const struct scheduler *scheduler)
{
    return !scheduler->ticking && TAILQ_EMPTY(&scheduler->crew.runners) &&
           pool_is_empty(scheduler->crew.pool);
}
