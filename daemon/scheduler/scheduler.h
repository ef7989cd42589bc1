/*
 * The scheduler: claims due jobs while there are workers for them, keeps their leases, and makes
 * long runs take turns. It sleeps until the next job is due, or until it is woken.
 */
#pragma once

#include "scheduler/runner.h"

struct scheduler;

struct scheduler_settings {
    int workers;
    int connections;   /* jobs that may run against one destination */
    double lease;      /* seconds */
    double time_slice; /* seconds for which a sync may run while others wait */
};

struct scheduler *scheduler_new(struct event_base *loop, struct store *store,
                                const struct scheduler_settings *settings, struct error *error)
    MUST_CHECK;
/* The store must have been closed, so that nothing reports to the scheduler any more. */
void scheduler_free(struct scheduler *scheduler);

/* Call it after a commit that may have added, hastened, stopped or deleted a job. */
void scheduler_wake(struct scheduler *scheduler);
/* Call it after a commit that has added to the pipeline's inbox. */
void scheduler_deliver(struct scheduler *scheduler, const char *pipeline_id);
/* For runs that need no job, since they write nothing. */
struct pool *scheduler_pool(const struct scheduler *scheduler);
const struct job_totals *scheduler_totals(const struct scheduler *scheduler);
const struct probe_totals *scheduler_probe_totals(const struct scheduler *scheduler);

/*
 * Runs a job for a client, in place of the pipeline's own job, which is stopped and goes on
 * afterwards. The kind fills in the rest of `options`. The runner lasts until the client's `done`
 * is called.
 */
struct runner *scheduler_run_for_client(struct scheduler *scheduler, const char *pipeline_id,
                                        const struct job_kind *kind,
                                        const struct run_request *options,
                                        const struct task_observer *client);

/* Claims no more, and stops all runs; with `by_force`, kills them. */
void scheduler_drain(struct scheduler *scheduler, bool by_force);
/* Whether every lease has been given back and every worker has ended. */
bool scheduler_is_drained(const struct scheduler *scheduler);
