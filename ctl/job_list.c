#include "ctl/output.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    {"pipeline", "ID", "Only those of this pipeline", NULL, 0},
    {"state", "STATE", "Only those in this state, such as queued or failed", NULL, 0},
    PAGE_FLAGS,
    {0},
};

static const char details[] =
    "A job is one step of a pipeline's work. It is queued until it is due.\n\n"
    "Example:\n"
    "  syncctl job list --pipeline billing --state queued";

static const struct column columns[] = {
    {"ID", "id", format_plain},
    {"PIPELINE", "pipeline_id", format_plain},
    {"KIND", "kind", format_plain},
    {"STATE", "state", format_plain},
    {"DUE", "run_at", format_relative},
    {"ATTEMPTS", "attempts", format_count},
    {"ERROR", "last_error", format_error},
    {0},
};

static bool handle(struct session *session, struct error *error)
{
    buffer_add_text(&session->path, "/jobs");
    path_add_query(&session->path, "pipeline", flag_given(session->invocation, "pipeline"));
    path_add_query(&session->path, "state", flag_given(session->invocation, "state"));
    return session_print_list(session, columns, "jobs", error);
}

static const struct subcommand job_list = {
    .command.name = "job list",
    .command.summary = "List the daemon's jobs",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(job_list.command);
