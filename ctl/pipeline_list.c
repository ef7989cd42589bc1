#include "ctl/columns.h"
#include "ctl/selector.h"
#include "ctl/session.h"

#include <math.h>

static const struct flag flags[] = {
    {"status", "STATUS", "Only those with this status", NULL, 0},
    SELECTOR_FLAG,
    {"credential", "ID", "Only those that use this credential", NULL, 0},
    {"account", "ACCOUNT", "Only those of this Stripe account", NULL, 0},
    {"stale", "SECONDS", "Only those further behind than this", NULL, 0},
    PAGE_FLAGS,
    {0},
};

static const char details[] =
    "SYNCED is the time up to which every stream has all of Stripe's changes.\n"
    "\n"
    "Examples:\n"
    "  syncctl pipeline list --status error\n"
    "  syncctl pipeline list -l team=billing --stale 1h -o json";

static bool handle(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    double stale = -1;
    AUTO_JSON json_t *terms = selector_terms(session, error);

    if (!terms || !flag_duration(invocation, "stale", &stale, error))
        return false;
    selector_set_path(session, terms);
    path_add_query(&session->path, "status", flag_given(invocation, "status"));
    path_add_query(&session->path, "credential", flag_given(invocation, "credential"));
    path_add_query(&session->path, "account", flag_given(invocation, "account"));
    if (stale >= 0)
        path_add_number(&session->path, "stale", ceil(stale));

    AUTO_JSON json_t *list = session_list(session, 0, error);

    if (!list)
        return false;
    output_list(session->json, pipeline_columns, list, "pipelines");
    if (!session->json)
        output_problems(json_at(list, "data"));
    return true;
}

static const struct subcommand pipeline_list = {
    .command.name = "pipeline list",
    .command.summary = "List pipelines",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_list.command);
