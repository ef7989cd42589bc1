#include "fleet/fleet.h"

#include "common/clock.h"
#include "common/timer.h"
#include "config.h"
#include "fleet/notifier.h"
#include "fleet/schedule_timer.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

struct fleet {
    struct store *store;
    struct schedule_timer *schedules;
    struct notifier *notifier; /* NULL with no URL */

    struct daemon_entry self;
    char id[17], host[HOST_NAME_MAX + 1];
    struct event *heartbeat;
    bool has_beaten, is_draining;
};

static void beat_work(struct transaction *transaction, void *context)
{
    const struct fleet *fleet = context;

    if (!fleet->has_beaten)
        daemons_prune(transaction);
    daemons_beat(transaction, &fleet->self);
}

/* The scheduler logs it when the store is down. */
static void on_beaten(void *context, const struct error *error)
{
    struct fleet *fleet = context;

    fleet->has_beaten |= !error;
    if (!fleet->is_draining)
        timer_start(fleet->heartbeat, HEARTBEAT_SECONDS);
}

EVENT_CALLBACK(on_heartbeat)
{
    store_submit(((struct fleet *)context)->store, beat_work, on_beaten, context);
}

struct fleet *fleet_new(struct event_base *loop, struct store *store, struct scheduler *scheduler,
                        int workers, const char *notify_url)
{
    struct fleet *fleet = xcalloc(1, sizeof *fleet);

    snprintf(fleet->id, sizeof fleet->id, "%08x%08x", arc4random(), arc4random());
    gethostname(fleet->host, sizeof fleet->host - 1);
    fleet->self = (struct daemon_entry){.id = fleet->id,
                                        .host = fleet->host,
                                        .version = PACKAGE_VERSION,
                                        .pid = getpid(),
                                        .workers = workers,
                                        .notifies = notify_url != NULL,
                                        .started_at = clock_wall_ms()};
    fleet->store = store;
    fleet->heartbeat = must_allocate(evtimer_new(loop, on_heartbeat, fleet));
    /* A store that is not shared has one daemon, which need not wake its disk to say so. */
    if (store_driver(store)->shared)
        timer_start(fleet->heartbeat, 0);
    fleet->schedules = schedule_timer_new(loop, store, scheduler, MAX(workers / 2, 1));
    fleet->notifier = notify_url ? notifier_new(loop, store, notify_url) : NULL;
    return fleet;
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    schedule_timer_free(fleet->schedules);
    notifier_free(fleet->notifier);
    event_free(fleet->heartbeat);
    free(fleet);
}

const struct daemon_entry *fleet_self(const struct fleet *fleet)
{
    return &fleet->self;
}

static void leave_work(struct transaction *transaction, void *context)
{
    daemons_remove(transaction, ((const struct fleet *)context)->id);
}

void fleet_drain(struct fleet *fleet)
{
    if (fleet->is_draining)
        return;
    fleet->is_draining = true;
    event_del(fleet->heartbeat);
    if (fleet->has_beaten)
        store_submit(fleet->store, leave_work, on_beaten, fleet);
    schedule_timer_stop(fleet->schedules);
    if (fleet->notifier)
        notifier_drain(fleet->notifier);
}

bool fleet_is_drained(const struct fleet *fleet)
{
    return !fleet->notifier || notifier_is_drained(fleet->notifier);
}
