/* What `pipeline verify` and `pipeline resync` share: asking for the jobs, and following them. */
#pragma once

#include "ctl/output.h"
#include "ctl/targets.h"

/* clang-format off */
#define RELIST_FLAGS \
    SELECTOR_FLAG, \
    {"streams", "A,B", "Only these streams", NULL, 0}, \
    {"from", "TIME", "Only objects created at or after this time", NULL, 0}, \
    {"to", "TIME", "Only objects created before this time", NULL, 0}, \
    {"no-wait", NULL, "Start the job and return", NULL, 0}
/* clang-format on */

struct relist_command {
    const char *path;             /* after a pipeline's own */
    const struct column *columns; /* for the streams of a single pipeline */
    const char *succeeded;        /* said of each of several */
    const char *failed;           /* ends "2 of 5 pipelines ..." */
};

/*
 * Starts a job for each pipeline, and waits for them all, through a restart of the daemon too.
 * Fails if a job does, or if differences remain.
 */
bool relist_run(struct session *session, const struct relist_command *command, struct error *error)
    MUST_CHECK;
