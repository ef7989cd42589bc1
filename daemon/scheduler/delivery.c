#include "scheduler/delivery.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/timer.h"
#include "store/inbox.h"
#include "store/jobs.h"

/* Between deliveries, so that a stream of events is not a commit in the destination for each. */
static const double REST = 0.02;

/* It writes and locks nothing, so it waits for no disk. Reports delete what is acknowledged. */
static json_t *fetch_work(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(jobs_peek(transaction, arguments), "pipeline_id");

    return id ? json_incref(inbox_next(transaction, id, json_int_or(arguments, "acknowledged", 0),
                                       json_int_or(arguments, "pushed", 0)))
              : NULL;
}

static void on_fetched(void *context, json_t *events, const struct error *error)
{
    struct delivery *delivery = context;
    json_t *event;
    size_t i;

    delivery->fetching = false;
    if (error)
        log_write(LOG_ERROR, json_pack("{ss}", "pipeline", json_text(delivery->job, "pipeline_id")),
                  "cannot read the inbox: %s", error->message);
    if (!delivery->task)
        return;
    json_array_foreach (events, i, event) {
        task_push(delivery->task, event);
        delivery->pushed = json_int_or(event, "sequence", 0);
    }

    bool has_more = json_array_size(events) == INBOX_PART_EVENTS;

    if (json_array_size(events) && !has_more)
        delivery->rests_until = clock_monotonic() + REST;
    if (delivery->fetch_again || has_more)
        delivery_continue(delivery);
}

void delivery_continue(struct delivery *delivery)
{
    if (!delivery->task)
        return;
    if ((delivery->fetch_again = delivery->fetching))
        return;
    if (clock_monotonic() < delivery->rests_until) {
        timer_start(delivery->timer, delivery->rests_until - clock_monotonic());
        return;
    }
    delivery->fetching = true;
    store_submit(delivery->store, fetch_work,
                 json_pack("{sO sO sI sI}", "id", json_object_get(delivery->job, "id"), "epoch",
                           json_object_get(delivery->job, "epoch"), "pushed",
                           (json_int_t)delivery->pushed, "acknowledged",
                           (json_int_t)delivery->acknowledged),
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

void delivery_open(struct delivery *delivery, struct task *task, const json_t *job)
{
    delivery->task = task;
    delivery->job = job;
}

void delivery_close(struct delivery *delivery)
{
    delivery->task = NULL;
}
