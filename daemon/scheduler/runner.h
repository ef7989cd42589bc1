/*
 * A runner sees one job through: it fetches the job's request, runs that in a worker, and reports
 * to the store as it goes. It frees itself once its last report is stored.
 */
#pragma once

#include "scheduler/delivery.h"
#include "scheduler/job_run.h"
#include "scheduler/probes.h"
#include "scheduler/refresh_relay.h"

enum { JOB_KIND_LIMIT = 32 };
/* Seconds within which a job that is not long should end, or store something. */
enum { SHORT_JOB = 3 };

/* Of the runs that have ended since the daemon started. */
struct job_totals {
    struct kind_totals {
        int64_t runs, failures;
        double seconds;
    } by_kind[JOB_KIND_LIMIT]; /* in the order of job_kinds */
    int64_t records, requests, throttled;
};

/* The runners of one daemon, and what they share. */
struct runners {
    TAILQ_HEAD(, runner) all; /* the oldest first */
    struct event_base *loop;
    struct store *store;
    struct pool *pool;
    struct probes *probes;
    struct lease lease;
    double patience; /* seconds after which a silent run is given up */
    /* The scheduler's. The second is made active when a job has been given back. */
    struct event *wake, *job_ended;
    struct job_totals totals;
    bool others_wait; /* short jobs lack a worker or a connection */
    bool is_draining;
};

enum runner_state {
    RUNNER_NEW,       /* a client's job is being stored */
    RUNNER_QUEUED,    /* and waits to be claimed */
    RUNNER_BEGINNING, /* the store is making the job's request */
    RUNNER_RUNNING,
    RUNNER_ENDED, /* only its reports are left */
};

struct runner {
    TAILQ_ENTRY(runner) link;
    struct runners *runners;
    struct arena arena;
    enum runner_state state;

    /* The job. Its id is 0 until it is stored, and its epoch until it is claimed. */
    struct ticket ticket;
    const struct job_kind *kind;
    int64_t failures;
    bool is_long;
    double started; /* on the monotonic clock */

    bool has_client;
    struct task_observer client; /* zeroed once it has been told of the end */

    struct run_request request; /* until the run begins, only a client's options */
    bool has_run;
    struct task *task;
    struct delivery delivery;
    struct refresh_relay refreshes;
    bool is_stopped;
    bool was_preempted; /* it was stopped because other jobs were waiting */
    bool is_listening, is_hurried;
    double acknowledged_at; /* when it last stored a pushed event or a refresh; 0 if it has not */
    struct error *stuck_on; /* the error that its source keeps meeting, if it has stored nothing */

    struct run_report *report; /* the news since the last report */
    bool has_news;
    struct event *report_timer;
    json_t *eof;

    /* The store's thread has these while a transaction is under way. */
    struct {
        struct run_request request;
        int64_t job_id;
        struct job_beginning beginning;
        struct job_report report; /* its `run` is NULL if none is on its way */
    } submitted;
};

struct runner *runner_new(struct runners *runners, const char *pipeline_id,
                          const struct job_kind *kind);
/* Stores the runner's job as one that a client waits for. */
void runner_add_client_job(struct runner *runner, const struct run_request *options,
                           const struct task_observer *client);
/* Runs the job, which has just been claimed. `beginning` is NULL if it has yet to be begun. */
void runner_start(struct runner *runner, const struct job *job,
                  const struct job_beginning *beginning);

/* Ends it soon, with its work committed. */
void runner_stop(struct runner *runner);
/* Ends it now, because the job is no longer this daemon's. */
void runner_abandon(struct runner *runner);
/* While it is held, its messages are not read; see task_hold. */
void runner_hold(struct runner *runner, bool held);

/* Since its job was claimed. */
double runner_seconds(const struct runner *runner);
