#include "ctl/relist.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    RELIST_FLAGS,
    {0},
};

static const char details[] =
    "Lists the streams again and writes what differs, so no table is emptied or\n"
    "dropped. With --from or --to, it does not look for deleted objects. The job\n"
    "continues if you interrupt the command.\n\n"
    "Example:\n"
    "  syncctl pipeline resync billing --streams invoice --from 2026-01-01";

static const struct column columns[] = {
    {"STREAM", "name", format_plain},
    {"STATUS", "status", format_plain},
    {"NOTE", "message", format_plain},
    {0},
};

static bool handle(struct session *session, struct error *error)
{
    static const struct relist_command resync = {"/resync", columns, "done",
                                                 "were not loaded again"};

    return relist_run(session, &resync, error);
}

static const struct subcommand pipeline_resync = {
    .command.name = "pipeline resync",
    TAKES_TARGETS,
    .command.summary = "Load a pipeline's streams again, in place",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_resync.command);
