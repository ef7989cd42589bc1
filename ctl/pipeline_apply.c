#include "common/text.h"
#include "ctl/application.h"
#include "ctl/await.h"
#include "ctl/input.h"
#include "ctl/output.h"
#include "ctl/request_batch.h"
#include "ctl/selector.h"

#include <math.h>

static const struct flag flags[] = {
    {"file", "PATH", "A JSON or YAML file, a folder of them, or -; may be repeated", NULL, 'f'},
    {"dry-run", NULL, "Only show what would change or reload", NULL, 0},
    {"prune", NULL, "Delete the pipelines that match -l and are in no file", NULL, 0},
    {"label", "SELECTOR", "The pipelines that --prune may delete", NULL, 'l'},
    {"wait", NULL, "Wait until each pipeline is ready, or paused as declared", NULL, 0},
    {"timeout", "SECONDS", "End --wait after this long (default: never)", NULL, 0},
    SKIP_CHECK_FLAG,
    {0},
};

static const char details[] =
    "Creates or replaces each pipeline and credential in the files. If one is not\n"
    "valid, nothing changes. Write a secret as {from_env: NAME} or {from_file: PATH},\n"
    "and what a file's pipelines share in a document {defaults: ...}.\n"
    "\n"
    "Examples:\n"
    "  syncctl pipeline apply -f fleet/ --dry-run\n"
    "  syncctl pipeline apply -f fleet/ --wait --timeout 10m\n"
    "  syncctl pipeline apply -f fleet/billing/ --prune -l team=billing";

struct pruning {
    struct application *application;
    json_t *surplus; /* an array of the pipelines to delete */
    size_t partly_deleted;
};

static bool check_pruning(const struct session *session, const json_t *terms, struct error *error)
{
    if (!flag_given(session->invocation, "prune"))
        return !json_array_size(terms) || error_usage(error, "-l is only for --prune");
    if (selector_is_positive(terms))
        return true;
    error_usage(error, "--prune needs a selector that asks for a label");
    return error_hint(error, "label the pipelines of these files, and add -l NAME=VALUE");
}

static bool find_surplus(struct pruning *pruning, const json_t *terms, struct error *error)
{
    const struct manifest *manifest = pruning->application->manifest;
    bool is_relevant = false;

    for (size_t i = 0; i < manifest->count; i++)
        is_relevant |=
            manifest->items[i].kind == DECLARED_PIPELINE &&
            label_selector_matches(terms, json_object_get(manifest->items[i].value, "labels"));
    if (!is_relevant) {
        error_invalid(error, "",
                      "no pipeline in the input matches the selector, so --prune would "
                      "delete all that do");
        return error_hint(error, "to delete them all, run: syncctl pipeline delete -l SELECTOR");
    }

    AUTO_JSON json_t *selected = selector_find(pruning->application->session, terms, false, error);
    json_t *pipeline;
    size_t i;

    /* What an earlier look found then stays, and counts as not applied. */
    if (!selected)
        return false;
    json_array_clear(pruning->surplus);
    json_array_foreach (selected, i, pipeline)
        if (!manifest_find(manifest, DECLARED_PIPELINE, json_text(pipeline, "id")))
            json_array_append(pruning->surplus, pipeline);
    return true;
}

/* If-Match protects a pipeline that has been changed, and perhaps relabelled, since it was listed.
 */
static void prepare_deletion(void *context, size_t index, struct request *request,
                             struct buffer *path)
{
    const json_t *pipeline = json_array_get(((const struct pruning *)context)->surplus, index);

    *request = (struct request){"DELETE", .generation = json_int_or(pipeline, "generation", 0)};
    path_set(path, "pipelines", json_text(pipeline, "id"), "");
}

static void finish_deletion(void *context, size_t index, json_t *answer, const struct error *error)
{
    struct pruning *pruning = context;
    AUTO_JSON json_t *change =
        json_pack("{ss s[] sO*}", "action", action_names[ACTION_DELETED], "diff", "left_behind",
                  json_object_get(answer, "left_behind"));
    struct error printed;

    if (error) {
        application_fail(pruning->application, error);
        return;
    }
    application_record(pruning->application, DECLARED_PIPELINE,
                       json_text(json_array_get(pruning->surplus, index), "id"), change);
    pruning->partly_deleted += !await_report_leftovers(answer, &printed);
}

static void prune(struct pruning *pruning, const json_t *terms)
{
    struct application *application = pruning->application;
    struct error error;

    /* A changed credential has raised the generation of each pipeline that uses it. */
    if (!find_surplus(pruning, terms, &error)) {
        application_fail(application, &error);
        return;
    }

    struct request_batch batch = {json_array_size(pruning->surplus), prepare_deletion,
                                  finish_deletion, pruning};

    for (size_t i = 0; application->is_dry_run && i < batch.count; i++)
        finish_deletion(pruning, i, NULL, NULL);
    if (!application->is_dry_run &&
        !request_batch_send(&application->session->client, &batch, &error))
        application_fail(application, &error);
}

/* Also for those that were unchanged, so that applying again does not pass over a failing one. */
static bool await_applied(const struct application *application, const struct await *await,
                          struct tally *tally, struct error *error)
{
    const struct manifest *manifest = application->manifest;
    AUTO_JSON json_t *ids = json_array();

    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->items[i].kind == DECLARED_PIPELINE &&
            application->apply.stages[i] == APPLY_DONE)
            json_array_append_new(ids, json_string(manifest->items[i].id));
    tally->count = json_array_size(ids);
    return await_pipelines(application->session, await, ids, tally, error);
}

/* `waits` is the outcome of --wait, or NULL. */
static void print_summary(const struct application *application, const json_t *waits)
{
    AUTO_JSON json_t *list = json_pack("{sO sb sO*}", "data", application->results, "dry_run",
                                       application->is_dry_run, "waits", waits);
    AUTO_BUFFER struct buffer line = {0};

    for (size_t i = 0; i < ACTION_COUNT; i++)
        buffer_printf(&line, "%s%zu %s", i ? ", " : "", application->counts[i], action_names[i]);
    if (application->session->json)
        output_json(list);
    else
        output_line(stdout, "%s%s", line.data, application->is_dry_run ? " (dry run)" : "");
}

static bool judge(const struct pruning *pruning, const struct tally *waits, struct error *error)
{
    const struct application *application = pruning->application;
    size_t surplus = json_array_size(pruning->surplus),
           total = application->manifest->count + surplus;
    size_t left = total - json_array_size(application->results);

    if (left) {
        error_set(error, ERROR_BLOCKED, "incomplete", "%zu of %zu were not applied", left, total);
        return error_hint(error, "fix the errors above, and apply again");
    }
    if (pruning->partly_deleted)
        return error_set(error, ERROR_BLOCKED, "left_behind",
                         "%zu of %zu pruned pipelines were not completely removed",
                         pruning->partly_deleted, surplus);
    return waits->successes == waits->count ||
           error_set(error, ERROR_BLOCKED, "incomplete",
                     "everything was applied, but %zu of %zu pipelines are not ready",
                     waits->count - waits->successes, waits->count);
}

/* `await` is NULL without --wait. */
static bool apply(struct application *application, const json_t *terms, const struct await *await,
                  struct error *error)
{
    AUTO_JSON json_t *surplus = json_array();
    struct pruning pruning = {.application = application, .surplus = surplus};

    if ((json_array_size(terms) && !find_surplus(&pruning, terms, error)) ||
        !application_plan(application, error))
        return false;
    application_carry_out(application);
    if (!application->failures && json_array_size(surplus))
        prune(&pruning, terms);

    struct tally waits = tally_begin(application->session, 0);
    AUTO_JSON json_t *results = waits.results;

    if (await && !application->is_cut_off && !await_applied(application, await, &waits, error))
        error_report(error);
    print_summary(application, await ? results : NULL);
    return judge(&pruning, &waits, error);
}

static bool check_waiting(const struct invocation *invocation, double *timeout, struct error *error)
{
    if (!flag_given(invocation, "wait"))
        return !flag_given(invocation, "timeout") ||
               error_usage(error, "--timeout is only for --wait");
    if (flag_given(invocation, "dry-run"))
        return error_usage(error, "a dry run changes nothing, so --wait cannot be used with it");
    return flag_duration(invocation, "timeout", timeout, error);
}

static void report_mistake(void *context, const char *file, const struct error *error)
{
    (void)context;
    (void)file;
    error_report(error);
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *terms = selector_terms(session, error);
    struct await await = {"ready", .timeout = INFINITY, .accepts_pause = true};
    struct application application;
    struct manifest manifest;

    if (!terms || !check_pruning(session, terms, error) ||
        !check_waiting(session->invocation, &await.timeout, error))
        return false;

    struct manifest_input input = {
        .paths = json_object_get(session->invocation->given, "file"),
        .is_for_pruning = flag_given(session->invocation, "prune") != NULL,
        .anchoring = input_anchoring(session),
        .leniency = LENIENT,
        .on_mistake = report_mistake,
    };
    bool succeeded = manifest_read(&manifest, &input, error);

    application_init(&application, session, &manifest);
    if (succeeded)
        succeeded = apply(&application, terms,
                          flag_given(session->invocation, "wait") ? &await : NULL, error);
    else if (json_object_size(manifest.told))
        application_review(&application);
    application_release(&application);
    manifest_free(&manifest);
    return succeeded;
}

static const struct subcommand pipeline_apply = {
    .command.name = "pipeline apply",
    .command.summary = "Make pipelines and credentials match files",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_apply.command);
