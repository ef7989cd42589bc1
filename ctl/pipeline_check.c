#include "ctl/operation.h"
#include "ctl/session.h"
#include "ctl/targets.h"

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {"only", "SIDE", "Check just the source, or the destination", NULL, 0},
    {0},
};

static const char details[] =
    "Also checks that the key can read every stream that is named or has loaded.\n"
    "Exits with 1 if a check fails.\n\n"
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
    .command.summary = "Test a pipeline's source and destination",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_check.command);
