/*
 * Drives the engine for a command with no daemon: runs a request, gathers its report as the daemon
 * does, retries it if asked to, and stops it on a signal.
 */
#pragma once

#include "cmd/output.h"
#include "engine/run.h"
#include "engine/run_report.h"

/*
 * Runs the request once, and prints its messages. Returns the exit status, which is 128 plus the
 * signal if a signal left work undone.
 */
int foreground_run(const struct run_request *request);

/* The rest is for a command that makes several runs. */

struct foreground;

struct foreground_observer {
    /* Each message but `eof`, after the report has taken it in. It may be on any thread. */
    void (*message)(void *context, const struct run_report *report, const char *type,
                    json_t *payload);
    /* Optional: called with each sync as it begins, and with NULL when that has ended. */
    void (*sync)(void *context, struct run *run);
    void *context;
};

/* How a run has ended. The foreground owns both members, until its next run. */
struct run_result {
    const struct run_report *report;
    json_t *eof;
};

/* Takes over SIGINT and SIGTERM, so call it before any thread is started. `output` is borrowed. */
struct foreground *foreground_new(struct output *output, struct foreground_observer observer,
                                  struct error *error) MUST_CHECK;
void foreground_free(struct foreground *foreground);

/*
 * A signal that comes, or has come, stops the run, unless that is a teardown. A config that the run
 * revises is then put in the request's pipeline.
 */
struct run_result foreground_execute(struct foreground *foreground,
                                     const struct run_request *request);
/* The same, again after each transient error until `deadline`, which is on the monotonic clock. */
struct run_result foreground_retry(struct foreground *foreground, struct run_request request,
                                   double deadline);
/*
 * Prints the `eof` and its error, and returns the exit status. Unless the work `is_done`, a signal
 * makes that 128 plus its number.
 */
int foreground_finish(struct foreground *foreground, json_t *eof, bool is_done);
