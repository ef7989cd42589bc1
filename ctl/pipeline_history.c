#include "ctl/columns.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    LIMIT_FLAG,
    {"deleted", NULL, "Show the history of deleted pipelines with this id", NULL, 0},
    {0},
};

static const char details[] = "The newest comes first. History stays after a deletion.\n"
                              "\n"
                              "Example:\n"
                              "  syncctl pipeline history billing -n 10";

static bool handle(struct session *session, struct error *error)
{
    session_pipeline_path(session, "/history");
    path_add_query(&session->path, "deleted",
                   flag_given(session->invocation, "deleted") ? "true" : NULL);
    return session_print_list(session, history_columns, "history", error);
}

static const struct subcommand pipeline_history = {
    .command.name = "pipeline history",
    TAKES_ID,
    .command.summary = "Show a pipeline's changes of status",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_history.command);
