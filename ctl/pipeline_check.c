#include "ctl/operation.h"
#include "ctl/session.h"
#include "ctl/targets.h"

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {"only", "SIDE", "Check just the source, or the destination", NULL, 0},
    {0},
};

static const char details[] = "The exit status is 1 if one cannot.\n"
                              "\n"
                              "Examples:\n"
                              "  syncctl pipeline check -l team=billing\n"
                              "  syncctl pipeline check billing --only destination";

static bool handle(struct session *session, struct error *error)
{
    return operation_run_step(session, "/check", "did not pass the check", error);
}

static const struct subcommand pipeline_check = {
    .command.name = "pipeline check",
    TAKES_TARGETS,
    .command.summary = "Check that both ends of a pipeline can be reached",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_check.command);
