/* Looking after the pipelines with nobody there: schedules, notifications and the heartbeat. */
#pragma once

#include "scheduler/scheduler.h"
#include "store/daemons.h"

struct fleet;

/* `notify_url` is copied, and may be NULL. */
struct fleet *fleet_new(struct event_base *loop, struct store *store, struct scheduler *scheduler,
                        int workers, const char *notify_url);
/* The store must have been closed, so that nothing reports to the fleet any more. */
void fleet_free(struct fleet *fleet);

/* This daemon. It does not change, so any thread may read it. */
const struct daemon_entry *fleet_self(const struct fleet *fleet);

/* Starts nothing more, and takes this daemon off the list. */
void fleet_drain(struct fleet *fleet);
/* Whether the end of the last delivery has been stored. */
bool fleet_is_drained(const struct fleet *fleet);
