/*
 * Sees one job through: fetches its request, runs that in a worker, and reports to the store as it
 * goes. A runner frees itself once its last report is stored.
 */
#pragma once

#include "scheduler/delivery.h"
#include "scheduler/pool.h"
#include "store/store.h"

#include <sys/queue.h>

/* What the runners of one daemon share. */
struct crew {
    struct event_base *loop;
    struct store *store;
    struct pool *pool;
    double patience;              /* seconds after which a silent run is given up */
    TAILQ_HEAD(, runner) runners; /* the oldest first */
    json_t *totals;               /* counts for the metrics */
    struct event *wake;           /* made active when a job has been given back */
    bool draining;
};

struct runner {
    TAILQ_ENTRY(runner) link;
    struct crew *crew;
    json_t *job;    /* its row; an attended job's epoch is 0 until it is claimed */
    double started; /* on the monotonic clock; 0 until it is claimed */
    bool stopped, ended;
    bool listening; /* it is only waiting for events on a WebSocket */
    bool gave_way;  /* it was stopped because others were waiting */
    char *stuck_on; /* the fault that its source keeps meeting, if it has stored nothing */

    /* For an attended job. */
    json_t *options; /* keys for the request */
    struct task_observer client;

    json_t *request, *report, *eof;
    json_t *submitted; /* the report that is on its way to the store, or NULL */
    json_t *commits;   /* the destination's count, once it is known */
    json_t *warnings;  /* of sink_warn, as errors are shown */
    bool opened;       /* the destination has let the run in */
    struct task *task;
    struct event *report_timer;
    bool beginning, has_news, state_moved, has_records;
    int64_t records_before;
    struct delivery delivery;
};

/* An attended job has `options` and a `client`, and is made before it is stored or claimed. */
struct runner *runner_new(struct crew *crew, json_t *options, const struct task_observer *client);
/* Runs the job, which has just been claimed. */
void runner_start(struct runner *runner, json_t *job);
/* Ends it soon, with its work committed. */
void runner_stop(struct runner *runner);
/*
 * For when others wait, these stop it and say so: a sync that is stuck or has had its time slice,
 * and a job that was claimed as short, and has taken longer with nothing to show.
 */
bool runner_yield(struct runner *runner, double time_slice);
bool runner_evict(struct runner *runner);
/* Ends it now, because the job is no longer this daemon's. */
void runner_abandon(struct runner *runner);
/* Ends one that has not started, for this reason. */
void runner_fail(struct runner *runner, const struct error *error);
void runner_hold(struct runner *runner, bool held);

/* {"id", "epoch", "pushed"} */
json_t *runner_ticket(const struct runner *runner);
