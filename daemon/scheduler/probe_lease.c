#include "scheduler/probe_lease.h"

#include "common/timer.h"
#include "store/probes.h"

#include <math.h>

enum { MOST_TAKEN = 500, LONGEST_PAUSE = 5 };
/* Between two takeovers, so that other daemons get a share, and other work gets the store. */
static const double SHARING_PAUSE = 0.1;

struct probe_lease {
    struct store *store;
    struct lease lease;
    struct probes *probes;
    struct event *timer;
    bool is_released;
    bool is_unsure; /* a takeover has failed, and may have been committed all the same */

    struct pipelines taken, owned; /* the transaction's */
};

static void renew_work(struct transaction *transaction, void *context)
{
    struct probe_lease *keeper = context;

    keeper->owned =
        keeper->is_unsure ? probes_owned(transaction, keeper->lease.owner) : (struct pipelines){0};
    keeper->taken = probes_take_over(transaction, keeper->lease, MOST_TAKEN);
}

static void adopt(struct probes *probes, struct pipelines pipelines)
{
    for (size_t i = 0; i < pipelines.count; i++)
        probes_adopt(probes, pipelines.items[i].id);
}

/* The tick logs an outage of the store. */
static void on_renewed(void *context, const struct error *error)
{
    struct probe_lease *keeper = context;

    keeper->is_unsure = error != NULL;
    if (keeper->is_released)
        return;
    if (error) {
        timer_start(keeper->timer, 1);
        return;
    }
    adopt(keeper->probes, keeper->owned);
    adopt(keeper->probes, keeper->taken);
    if (keeper->taken.count == MOST_TAKEN)
        timer_start(keeper->timer, SHARING_PAUSE);
    else if (store_driver(keeper->store)->shared)
        timer_start(keeper->timer, fmin((double)keeper->lease.ms / 3000, LONGEST_PAUSE));
}

EVENT_CALLBACK(on_renewal_due)
{
    struct probe_lease *keeper = context;

    store_submit(keeper->store, renew_work, on_renewed, keeper);
}

struct probe_lease *probe_lease_new(struct event_base *loop, struct store *store,
                                    struct lease lease, struct probes *probes)
{
    struct probe_lease *keeper = xmalloc(sizeof *keeper);

    *keeper = (struct probe_lease){
        .store = store,
        .lease = lease,
        .probes = probes,
        .timer = must_allocate(evtimer_new(loop, on_renewal_due, keeper)),
    };
    timer_start(keeper->timer, 0);
    return keeper;
}

void probe_lease_free(struct probe_lease *keeper)
{
    if (keeper)
        event_free(keeper->timer);
    free(keeper);
}

static void release_work(struct transaction *transaction, void *context)
{
    probes_release(transaction, ((struct probe_lease *)context)->lease.owner);
}

/* After a failure, the lease runs out by itself. */
static void on_released(void *context, const struct error *error)
{
    (void)context;
    (void)error;
}

void probe_lease_release(struct probe_lease *keeper)
{
    event_del(keeper->timer);
    if (!keeper->is_released && store_driver(keeper->store)->shared)
        store_submit(keeper->store, release_work, on_released, keeper);
    keeper->is_released = true;
}
