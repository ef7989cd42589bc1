/*
 * Drives the engine in a process that has no daemon: runs a request, gathers its report as the
 * daemon does, retries it if asked to, and stops it. It prints nothing, and handles no signal.
 */
#pragma once

#include "engine/run.h"
#include "engine/run_report.h"

struct driver;

struct driver_observer {
    /* Each message but `eof`, after the report has taken it in. It may be on any thread. */
    void (*message)(void *context, const struct run_report *report, const char *type,
                    json_t *payload);
    /* Optional: called with each sync as it begins, and with NULL when that has ended. */
    void (*sync)(void *context, struct run *run);
    void *context;
};

/* How a run has ended. The driver owns both members, until its next run. */
struct run_result {
    const struct run_report *report;
    json_t *eof;
};

struct driver *driver_new(struct driver_observer observer, struct error *error) MUST_CHECK;
void driver_free(struct driver *driver);

/* The sync of a pipeline from written_pipeline_accept. The request borrows the pipeline. */
struct run_request driver_sync_request(json_t *pipeline, bool no_state);

/* A config that the run revises is put in the request's pipeline. */
struct run_result driver_execute(struct driver *driver, const struct run_request *request);
/* The same, again after each transient error until `deadline`, which is on the monotonic clock. */
struct run_result driver_retry(struct driver *driver, struct run_request request, double deadline);

/* Stops the present run and every later one, but no teardown. Call it from any thread. */
void driver_stop(struct driver *driver);
