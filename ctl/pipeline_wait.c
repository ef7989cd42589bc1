#include "common/text.h"
#include "ctl/await.h"
#include "ctl/output.h"
#include "ctl/session.h"
#include "ctl/targets.h"

#include <math.h>

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {"for", "STATUS", "The status to wait for (default: ready)", NULL, 0},
    {"timeout", "SECONDS", "Give up after this long (default: never)", NULL, 0},
    {0},
};

static const char details[] =
    "STATUS is setup, backfill, ready, paused, teardown, error or deleted. A status\n"
    "counts only once the daemon has acted on the latest change. Ready counts only\n"
    "while no run is failing, and setup and backfill also count once they are over.\n\n"
    "Exits with 1 if the pipeline fails, time runs out, or a deletion leaves\n"
    "something behind. The wait survives a restart of the daemon. A selector is\n"
    "matched once, at the start.\n\n"
    "Examples:\n"
    "  syncctl pipeline wait -l team=billing\n"
    "  syncctl pipeline wait billing --for ready --timeout 10m";

static bool wait_for_several(struct session *session, const struct await *await,
                             struct error *error)
{
    bool for_deletion = text_equal(await->target, "deleted");
    AUTO_JSON json_t *ids =
        targets_find(session, for_deletion || text_equal(await->target, "teardown"), error);
    AUTO_FREE char *failed = xasprintf("did not reach %s", await->target);

    /* Those that are gone match no selector. */
    if (!ids && !(for_deletion && text_equal(error->code, "not_found")))
        return false;

    struct tally tally = tally_begin(session, json_array_size(ids));

    return tally_end(&tally, await_pipelines(session, await, ids, &tally, error), failed, error);
}

static bool handle(struct session *session, struct error *error)
{
    const char *target = flag_given(session->invocation, "for");
    struct await await = {target ? target : "ready", .timeout = INFINITY, .interval = 0.1};

    if (!session_check_choice(session, "for", await_targets, error) ||
        !flag_duration(session->invocation, "timeout", &await.timeout, error))
        return false;
    if (!targets_is_single(session))
        return wait_for_several(session, &await, error);

    AUTO_JSON json_t *status = await_pipeline(session, &await, error);

    if (status && session->json)
        output_json(status);
    else if (status)
        output_line(stdout, "%s: %s", session->id, json_text_or(status, "status", "deleted"));
    return status && await_report_leftovers(status, error);
}

static const struct subcommand pipeline_wait = {
    .command.name = "pipeline wait",
    TAKES_TARGETS,
    .command.summary = "Wait until a pipeline has a status",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_wait.command);
