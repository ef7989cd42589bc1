/* What `pipeline verify` and `pipeline resync` share: asking for the job, and following it. */
#pragma once

#include "ctl/output.h"
#include "ctl/session.h"

/* clang-format off */
#define RELIST_FLAGS \
    {"streams", "A,B", "Only these streams", NULL, 0}, \
    {"no-wait", NULL, "Start it, and do not wait for its end", NULL, 0}
/* clang-format on */

/*
 * POSTs to the session's path, waits for the job, and prints its streams in these columns. Keeps
 * waiting through a restart of the daemon. Fails if the job does, or if differences remain.
 */
bool relist_run(struct session *session, const struct column *columns, struct error *error)
    MUST_CHECK;
