#include "ctl/relist.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    {"repair", NULL, "Also write what differs", NULL, 0},
    RELIST_FLAGS,
    {0},
};

static const char details[] =
    "The exit status is 1 if differences remain or a stream fails. Interrupting it leaves\n"
    "the job running; the same command follows it again, and \"job cancel\" stops it.\n"
    "\n"
    "Examples:\n"
    "  syncctl pipeline verify -l team=billing --from 2026-01-01 --to 2026-02-01\n"
    "  syncctl pipeline verify billing --streams invoice,charge --repair";

static const struct column columns[] = {
    {"STREAM", "name", format_plain},
    {"STATUS", "status", format_plain},
    {"CHECKED", "checked", format_count},
    {"MISSING", "missing", format_count},
    {"DIFFERENT", "different", format_count},
    {"EXTRA", "extra", format_count},
    {"REMAINING", "remaining", format_count},
    {"NOTE", "message", format_plain},
    {0},
};

static bool handle(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    struct relist_command verify = {
        .path = flag_given(invocation, "repair") ? "/verify?repair=true" : "/verify",
        .columns = columns,
        .succeeded = flag_given(invocation, "from") || flag_given(invocation, "to")
                         ? "no differences remain in the range"
                         : "no differences remain",
        .failed = "differ, or were not verified",
    };

    if (!relist_run(session, &verify, error))
        return false;
    if (targets_is_single(session) && !session->json && !flag_given(invocation, "no-wait"))
        output_line(stdout, "%s", verify.succeeded);
    return true;
}

static const struct subcommand pipeline_verify = {
    .command.name = "pipeline verify",
    TAKES_TARGETS,
    .command.summary = "Compare a pipeline's tables with Stripe, field by field",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_verify.command);
