/*
 * The lanes of running jobs; see scheduler/sharing.h. A claim clears a job's lane. Call these only
 * after a claim in the same transaction, whose lock keeps other daemons from changing the lanes.
 */
#pragma once

#include "store/jobs.h"

/* One daemon's running jobs on one lane to a destination. */
struct lane_use {
    const char *destination_key, *owner;
    const char *lane; /* NULL for the jobs that have a connection each */
    int64_t jobs, long_jobs;
};

struct lane_uses {
    struct lane_use *items;
    size_t count;
};

/* The array belongs to the transaction, and has room for `spare` more. */
struct lane_uses job_lanes_in_use(struct transaction *transaction, size_t spare);
/* The job then no longer counts as long. */
void job_lanes_put(struct transaction *transaction, const struct job *job, const char *lane);
