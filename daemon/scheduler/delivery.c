#include "scheduler/delivery.h"

#include "common/clock.h"
#include "common/timer.h"

/* Between deliveries, so that a stream of events is not a commit in the destination for each. */
static const double REST = 0.02;
/* What a run may hold uncommitted. Shared runs are many, so each gets a part of that. */
enum { WINDOW_EVENTS = 2000, WINDOW_BYTES = 8 << 20, SHARED_PARTS = 8 };

static const struct lookup *const fetch_lookups[] = {&unfinished_jobs, &short_inbox_with_texts,
                                                     NULL};

/* This writes and locks nothing, so it waits for no disk. */
static void fetch_work(struct transaction *transaction, void *context)
{
    struct delivery *delivery = context;

    delivery->fetch.events = (struct inbox_events){0};
    if (jobs_is_held(transaction, delivery->ticket))
        delivery->fetch.events =
            inbox_next(transaction, delivery->ticket.pipeline_id, delivery->fetch.window);
}

static void on_fetched(void *context, const struct error *error)
{
    struct delivery *delivery = context;
    struct inbox_events events = error ? (struct inbox_events){0} : delivery->fetch.events;
    bool has_more = events.count == INBOX_PART_EVENTS;

    delivery->is_fetching = false;
    if (error)
        log_error(LOG_ERROR, delivery->ticket.pipeline_id, "cannot read the inbox", error);
    if (!delivery->task)
        return;
    for (size_t i = 0; i < events.count; i++) {
        delivery->pushed = events.items[i].sequence;
        task_push(delivery->task, events.items[i].text, events.items[i].size, delivery->pushed);
    }
    if (events.count && !has_more)
        delivery->rests_until = clock_monotonic() + REST;
    if (delivery->fetches_again || has_more)
        delivery_continue(delivery);
}

void delivery_continue(struct delivery *delivery)
{
    if (!delivery->task)
        return;
    if ((delivery->fetches_again = delivery->is_fetching))
        return;
    if (clock_monotonic() < delivery->rests_until) {
        timer_start(delivery->timer, delivery->rests_until - clock_monotonic());
        return;
    }
    delivery->is_fetching = true;
    delivery->fetch.window.acknowledged = delivery->acknowledged;
    delivery->fetch.window.pushed = delivery->pushed;
    store_submit_step(delivery->store, delivery->ticket.pipeline_id, fetch_lookups, fetch_work,
                      on_fetched, delivery);
}

void delivery_acknowledge(struct delivery *delivery, int64_t sequence)
{
    delivery->acknowledged = sequence;
    delivery_continue(delivery);
}

EVENT_CALLBACK(on_rested)
{
    delivery_continue(context);
}

void delivery_init(struct delivery *delivery, struct event_base *loop, struct store *store)
{
    *delivery = (struct delivery){.store = store,
                                  .timer = must_allocate(evtimer_new(loop, on_rested, delivery))};
}

void delivery_release(struct delivery *delivery)
{
    event_free(delivery->timer);
}

void delivery_open(struct delivery *delivery, struct task *task, struct ticket ticket,
                   bool is_shared)
{
    int64_t parts = is_shared ? SHARED_PARTS : 1;

    delivery->fetch.window.most_events = WINDOW_EVENTS / parts;
    delivery->fetch.window.most_bytes = WINDOW_BYTES / parts;
    delivery->task = task;
    delivery->ticket = ticket;
}

void delivery_close(struct delivery *delivery)
{
    delivery->task = NULL;
}
