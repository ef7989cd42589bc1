#include "queue/delivery.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "queue/timer.h"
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

/* The runner is still there: its last report comes after this in the store's order. */
static void on_fetched(void *context, json_t *events, const struct error *error)
{
    struct runner *runner = context;
    json_t *event;
    size_t i;

    runner->fetching = false;
    if (error)
        log_write(LOG_ERROR, json_pack("{ss}", "pipeline", json_text(runner->job, "pipeline_id")),
                  "cannot read the inbox: %s", error->message);
    if (!runner->task)
        return;
    json_array_foreach (events, i, event) {
        task_push(runner->task, event);
        runner->pushed = json_int_or(event, "sequence", 0);
    }

    bool has_more = json_array_size(events) == INBOX_PART_EVENTS;

    if (json_array_size(events) && !has_more)
        runner->rests_until = clock_monotonic() + REST;
    if (runner->fetch_again || has_more)
        delivery_continue(runner);
}

void delivery_continue(struct runner *runner)
{
    if (!runner->task || runner->stopped ||
        !text_equal(json_text(runner->request, "operation"), "sync"))
        return;
    if ((runner->fetch_again = runner->fetching))
        return;
    if (clock_monotonic() < runner->rests_until) {
        timer_start(runner->delivery_timer, runner->rests_until - clock_monotonic());
        return;
    }
    runner->fetching = true;

    json_t *arguments = runner_ticket(runner);

    json_object_set_new(arguments, "acknowledged", json_integer(runner->acknowledged));
    store_submit(runner->crew->store, fetch_work, arguments, on_fetched, runner);
}
