/*
 * A kind of job is one descriptor, in one file under kinds/, and a line in job_kinds.c. Its
 * functions are pure: they read and change the pipeline's state, and do no I/O.
 */
#pragma once

#include "engine/run_report.h"
#include "workflows/state.h"

/* A run's report, with what only the daemon can tell of it. */
struct job_report {
    const struct run_request *request; /* NULL if this daemon gave none to a worker */
    const struct run_report *run;
    bool may_have_run;            /* here, or in a daemon that has since lost the job */
    bool is_slow;                 /* it has taken longer than a short job should */
    bool has_settled;             /* it has gone well for a while, so earlier failures are over */
    bool has_present_destination; /* the destination's settings are as when the run began */
    bool has_checkpoint;          /* set only if the destination was found with no commits */
    bool can_replay_changes;      /* the source can fetch again what the destination has lost */
};

/* What follows from the end of a run. */
struct outcome {
    enum pipeline_event event; /* ignored unless the job is current */
    const struct error *error; /* or NULL */
    int64_t failures;          /* in a row */
    bool repeats;              /* the job goes back to the queue; otherwise it is over */
    double delay;              /* seconds until it is due again */
    bool wakes;                /* it runs at once, for something that came as it was ending */
    bool is_long;
};

struct job_kind {
    const char *name;
    const struct workflow *workflow; /* its states */
    unsigned phases;                 /* the set of the pipeline's phases in which it may run */

    /*
     * Optional. In those phases, and while this holds, the pipeline always has one such job. A
     * change by its user replaces that with a new one. A kind without this is added on request, and
     * outlives such changes.
     */
    bool (*is_wanted)(const struct pipeline_state *state);
    /* Optional, for a kind that is added on request. While this holds, none of its jobs begins. */
    bool (*must_wait)(const struct pipeline_state *state);
    double first_delay; /* seconds from its creation until it is due */
    bool starts_long;
    bool only_reads; /* so it runs beside the other jobs */

    /* The rest is for a kind that runs in a worker. */

    double time_limit; /* seconds after which a run is stopped, so that one that hangs is found */
    /*
     * Says what to run, or returns false if there is nothing to do. The scheduler adds the
     * pipeline's document, or the job's own if it has one, and for a sync the checkpoint.
     */
    bool (*prepare)(struct pipeline_state *state, struct job *job, struct run_request *request);
    /* Optional: takes in each report, also the last. */
    void (*note)(struct pipeline_state *state, struct job *job, const struct job_report *report);
    /* Turns the last report into an event, and applies the kind's retry rule. */
    struct outcome (*finish)(struct pipeline_state *state, struct job *job,
                             const struct job_report *report);
};

extern const struct job_kind setup_job, sync_job, teardown_job, retry_setup_job,
    release_destination_job, verify_job, resync_job, schedule_job, export_job, erase_job;
/* All of them, and then NULL. */
extern const struct job_kind *const job_kinds[];

/* NULL if the name is unknown. */
const struct job_kind *job_kind_named(const char *name);
