/*
 * A stored job: one piece of durable work for a pipeline. A job that repeats goes back to the
 * queue, so polling adds no rows. A pipeline runs at most one writer at a time, and beside it
 * one export.
 */
#pragma once

#include "engine/run_request.h"
#include "workflows/workflow.h"

#include <sys/queue.h>

enum job_state {
    JOB_NEW,       /* only inside the transaction that creates it */
    JOB_WAITING,   /* for its pipeline to reach a phase in which it may run */
    JOB_QUEUED,    /* it is claimed once `run_at` has come */
    JOB_RUNNING,   /* under a lease */
    JOB_STOPPING,  /* still running, and told to stop */
    JOB_LISTING,   /* a verify or a resync that the pipeline's sync runs are carrying out */
    JOB_SCHEDULED, /* a schedule that fires once `run_at` has come */
    JOB_STARTED,   /* a schedule whose verify, resync or export has not ended */
    JOB_DONE,
    JOB_FAILED,
    JOB_CANCELED,
};

enum job_event {
    JOB_ON_REQUEST,
    JOB_ON_QUEUE,
    JOB_ON_HOLD,
    JOB_ON_BEGIN,
    JOB_ON_STOP,
    JOB_ON_FINISH,
    JOB_ON_FAIL,
    JOB_ON_CANCEL,
    JOB_ON_REST, /* the run that a schedule started has ended */
};

/* Times are the store's, in milliseconds. */
struct job {
    TAILQ_ENTRY(job) link;
    const struct job *stored; /* as it was loaded; NULL if it is new */

    int64_t id; /* 0 until it is stored */
    const char *pipeline_id;
    const char *kind_name;
    const struct job_kind *kind; /* NULL if this release does not know it */
    enum job_state state;
    int64_t created_at, finished_at;

    int64_t run_at;
    /* What `run_at` would be without pushed events. For a schedule, when it was worked out. */
    int64_t due_at;
    /* A client's job runs only in its owner, ahead of the others, and has a lease at once. */
    bool has_client;
    bool only_reads;             /* its kind's, stored for the store's queries */
    bool is_long;                /* so it may not use the workers that are kept for short jobs */
    const char *destination_key; /* for the limit on connections to one database */
    const char *lane; /* while it runs: the connection that it shares with other jobs, or NULL */

    const char *owner; /* the daemon that holds its lease */
    int64_t lease_until;
    int64_t epoch, generation; /* from its last claim; the second is the pipeline's */
    int64_t failures;          /* in a row */
    const struct error *last_error;

    /* Of a sync. */
    bool retries_owed; /* its next run tries owed work and skipped streams at once */
    bool has_news;     /* a change is known to wait for its next run, which goes before others */

    /* Of a verify, a resync, an export, an erase or a schedule. */
    const json_t *request;  /* as relist_request_render, schedule_render or erase_add gives it */
    const json_t *progress; /* for a schedule, its last result; for an erasure, its warnings */

    /* Of a release_destination. */
    const char *document; /* the sealed pipeline, as it was run for that destination */
    const char *address, *destination_id;
};

/* For jobs that run in a worker, for those that a sync carries, and for schedules. */
extern const struct workflow run_workflow, relist_workflow, schedule_workflow;
extern const char *const job_state_names[];

bool job_is_running(const struct job *job);
/* Whether it may change the copy, as every kind but an export may. */
bool job_is_writer(const struct job *job);
/* The state as users see it. To them, a job that is stopping is still running. */
const char *job_shown_state(const struct job *job);
