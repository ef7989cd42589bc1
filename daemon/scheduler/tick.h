/* All of the scheduler's business with the store, as one transaction. */
#pragma once

#include "store/jobs.h"

/* A job that this daemon believes it holds. */
struct tick_job {
    int64_t id, epoch;
    int64_t pushed; /* the last event that its run was given */
    /* The transaction sets these. */
    bool is_lost, is_stopping, has_events;
};

struct tick {
    struct lease lease;
    struct claim_limits limits;
    bool rewinds; /* mend what a clock that went back has left */
    bool sweeps;  /* end the sessions of daemons that froze while holding locks */
    struct tick_job *jobs;
    size_t job_count;

    /* The transaction sets these, and owns the first. */
    struct jobs claimed;
    struct queue_outlook outlook;
    int64_t now;
};

/* Renews leases, takes back abandoned jobs, and claims due ones. */
void tick_run(struct transaction *transaction, struct tick *tick);
