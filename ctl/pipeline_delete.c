#include "common/clock.h"
#include "common/text.h"
#include "ctl/await.h"
#include "ctl/input.h"
#include "ctl/output.h"
#include "ctl/session.h"
#include "ctl/targets.h"

#include <math.h>
#include <unistd.h>

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {"yes", NULL, "Do not ask", NULL, 'y'},
    {"drop-data", NULL, "Also delete the pipeline's rows from the destination", NULL, 0},
    {"force", NULL, "Skip the teardown, for a destination that is gone", NULL, 0},
    {0},
};

static const char details[] =
    "Tables and rows stay, unless you pass --drop-data. The command waits five\n"
    "seconds for the teardown, which then continues in the daemon. It exits with 1 if\n"
    "the teardown fails or leaves something behind, and prints how to remove that.\n\n"
    "Examples:\n"
    "  syncctl pipeline delete billing\n"
    "  syncctl pipeline delete -l env=test\n"
    "  syncctl pipeline delete scratch --yes --drop-data";

enum { TEARDOWN_PATIENCE = 5 }; /* seconds */

static bool warn(struct session *session, const char *id, struct error *error)
{
    AUTO_JSON json_t *pipeline =
        client_get(&session->client, path_set(&session->path, "pipelines", id, ""), error);
    const char *type = json_text_or(json_at(pipeline, "destination"), "type", "the destination");

    if (pipeline)
        output_line(
            stderr,
            flag_given(session->invocation, "drop-data")
                ? "This deletes pipeline \"%s\" AND ALL ITS ROWS in %s."
                : "This deletes pipeline \"%s\". Its rows stay in %s, and are no longer updated.",
            id, type);
    return pipeline != NULL;
}

static bool confirm(struct session *session, const json_t *ids, struct error *error)
{
    size_t count = json_array_size(ids);
    AUTO_FREE char *question =
        count == 1 ? xstrdup("Delete it?") : xasprintf("Delete all %zu?", count);

    if (!isatty(STDIN_FILENO)) {
        error_usage(error, "cannot ask before deleting, because there is no terminal");
        return error_hint(error, "add --yes to delete pipeline \"%s\"%s",
                          json_string_value(json_array_get(ids, 0)),
                          count > 1 ? " and the others" : "");
    }
    for (size_t i = 0; i < count; i++)
        if (!warn(session, json_string_value(json_array_get(ids, i)), error))
            return false;
    return input_agrees(question, false) ||
           error_set(error, ERROR_BLOCKED, "declined", "nothing was deleted");
}

static void keep_failure(void *context, const json_t *status)
{
    json_t **failure = context;

    if (!status)
        return;
    json_decref(*failure);
    *failure = json_incref(json_object_get(status, "last_error"));
}

/* The deletion is stored by now, so a teardown that is only slow is no failure. */
static bool explain_unfinished(const char *id, const json_t *failure, struct error *error)
{
    output_line(stderr, "the teardown of pipeline %s is not over; syncd goes on with it", id);
    output_line(stderr, "hint: wait for it with: syncctl pipeline wait %s --for deleted", id);
    output_line(stderr,
                "hint: if its destination is gone for good: syncctl pipeline delete %s --force",
                id);
    if (!json_is_object(failure))
        return true;
    error_from_json(error, failure);
    error->kind = ERROR_BLOCKED;
    return error_prefix(error, "pipeline \"%s\" cannot be deleted yet", id);
}

static bool await_teardown(struct session *session, double deadline, struct error *error)
{
    AUTO_JSON json_t *failure = NULL;
    struct await await = {"deleted", .timeout = fmax(deadline - clock_monotonic(), 0),
                          .interval = 0.1, .on_status = keep_failure, .context = &failure};
    AUTO_JSON json_t *gone = await_pipeline(session, &await, error);

    if (!gone)
        return (text_equal(error->code, "timed_out") || error->kind == ERROR_TRANSIENT) &&
               explain_unfinished(session->id, failure, error);
    if (!session->json)
        output_line(stdout, "deleted pipeline %s", session->id);
    /* With --force, leaving things behind is what was asked for. */
    return await_report_leftovers(gone, error) || flag_given(session->invocation, "force");
}

static bool handle(struct session *session, struct error *error)
{
    bool drops = flag_given(session->invocation, "drop-data") != NULL;
    bool forces = flag_given(session->invocation, "force") != NULL;

    if (drops && forces)
        return error_usage(
            error, "--force does not touch the destination, so it cannot be used with --drop-data");

    AUTO_JSON json_t *ids = targets_find(session, false, error);
    /*
     * Pipelines are torn down in parallel. Only JSON output shows the result that waiting would
     * give.
     */
    AUTO_FREE char *query =
        xasprintf("?wait=%s%s", session->json && json_array_size(ids) == 1 ? "true" : "false",
                  drops    ? "&drop_data=true"
                  : forces ? "&force=true"
                           : "");
    struct target_change change = {ids, .request = {"DELETE", .path = query}};

    if (!ids || (!flag_given(session->invocation, "yes") && !confirm(session, ids, error)) ||
        !targets_send(session, change, error))
        return false;

    double deadline = clock_monotonic() + TEARDOWN_PATIENCE;
    size_t count = json_array_size(ids), failures = 0;

    for (size_t i = 0; i < count; i++) {
        session->id = json_string_value(json_array_get(ids, i));
        if (await_teardown(session, deadline, error))
            continue;
        if (count == 1)
            return false;
        error_report(error);
        failures++;
    }
    return !failures ||
           error_set(error, ERROR_BLOCKED, "incomplete",
                     "%zu of %zu pipelines were not completely removed", failures, count);
}

static const struct subcommand pipeline_delete = {
    .command.name = "pipeline delete",
    TAKES_TARGETS,
    .command.summary = "Delete a pipeline",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_delete.command);
