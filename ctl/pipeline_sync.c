#include "common/cli/progress.h"
#include "ctl/operation.h"
#include "ctl/session.h"

#include <limits.h>

static const struct flag flags[] = {
    {"time-limit", "SECONDS", "Stop after this long", NULL, 0},
    {"state-limit", "N", "Stop after this many checkpoints", NULL, 0},
    {"run-id", "ID", "Continue the run with this id", NULL, 0},
    {"reset-state", NULL, "Forget the checkpoint, and load everything again", NULL, 0},
    PLAIN_FLAG,
    {0},
};

static const char details[] =
    "The exit status is 1 if the run or a stream fails. Interrupting it stops the run,\n"
    "and what was committed stays. With -o json it prints the run's messages as NDJSON.\n"
    "\n"
    "Example:\n"
    "  syncctl pipeline sync billing --time-limit 5m";

static bool handle(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    double time_limit = -1;
    long state_limit = 0;

    if (!flag_duration(invocation, "time-limit", &time_limit, error) ||
        !flag_integer(invocation, "state-limit", 1, INT_MAX, &state_limit, error))
        return false;
    session_pipeline_path(session, flag_given(invocation, "reset-state") ? "/sync?reset_state=true"
                                                                         : "/sync");
    path_add_query(&session->path, "run_id", flag_given(invocation, "run-id"));
    if (time_limit >= 0)
        path_add_number(&session->path, "time_limit", time_limit);
    if (state_limit)
        path_add_number(&session->path, "state_limit", (double)state_limit);
    return operation_run(session, error);
}

static const struct subcommand pipeline_sync = {
    .command.name = "pipeline sync",
    TAKES_ID,
    .command.summary = "Run a pipeline now, and follow the run",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_sync.command);
