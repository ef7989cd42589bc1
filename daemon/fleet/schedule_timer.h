/*
 * Fires the schedules that are due. Every daemon has one. Each firing is a step under the
 * pipeline's lock, which moves the schedule's time on, so only one daemon's has any effect.
 */
#pragma once

#include "scheduler/scheduler.h"

struct schedule_timer;

/* `most_started` is this daemon's share of the scheduled runs that may be under way at once. */
struct schedule_timer *schedule_timer_new(struct event_base *loop, struct store *store,
                                          struct scheduler *scheduler, int most_started);
/* The store must have been closed. */
void schedule_timer_free(struct schedule_timer *timer);
void schedule_timer_stop(struct schedule_timer *timer);
