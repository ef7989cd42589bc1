#include "ctl/operation.h"
#include "ctl/output.h"
#include "ctl/session.h"
#include "ctl/targets.h"

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {"only", "SIDE", "Set up just the source, or the destination", NULL, 0},
    {0},
};

static const char details[] =
    "Use it after an upgrade that knows more fields. Every run adds missing columns\n"
    "too, but skips a table that is in use. This command waits up to 5 seconds for\n"
    "such a table, and ends once the columns are filled.\n\n"
    "Examples:\n"
    "  syncctl pipeline setup billing\n"
    "  syncctl pipeline setup -l team=billing";

static bool handle(struct session *session, struct error *error)
{
    if (!operation_run_step(session, "/setup", "were not set up", error))
        return false;
    if (targets_is_single(session) && !session->json)
        output_line(stdout, "set up pipeline %s", session->id);
    return true;
}

static const struct subcommand pipeline_setup = {
    .command.name = "pipeline setup",
    TAKES_TARGETS,
    .command.summary = "Repeat a pipeline's setup, and add missing columns",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};

REGISTER_COMMAND(pipeline_setup.command);
