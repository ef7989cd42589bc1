#include "ctl/session.h"
#include "ctl/targets.h"

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {0},
};

static const char details[] =
    "The pipeline resumes from its last checkpoint, and retries owed work at once. It\n"
    "takes the destination over from any other writer with the same id.\n\n"
    "Examples:\n"
    "  syncctl pipeline start -l team=billing\n"
    "  syncctl pipeline start billing && syncctl pipeline wait billing --for ready";

static bool handle(struct session *session, struct error *error)
{
    return targets_set_desired_status(session, "active", "starting pipeline", error);
}

static const struct subcommand pipeline_start = {
    .command.name = "pipeline start",
    TAKES_TARGETS,
    .command.summary = "Start a paused pipeline, or retry a failed one",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_start.command);
