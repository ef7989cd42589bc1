/* Dry-runs every document, and makes the changes only if the daemon accepts them all. */
#include "common/text.h"
#include "ctl/await.h"
#include "ctl/changes.h"
#include "ctl/columns.h"
#include "ctl/input.h"
#include "ctl/manifest.h"
#include "ctl/selector.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    {"file", "PATH", "A JSON or YAML file, a folder of them, or -; may be repeated", NULL, 'f'},
    {"dry-run", NULL, "Show what would change, and change nothing", NULL, 0},
    {"prune", NULL, "Delete the pipelines that match -l and are in no file", NULL, 0},
    {"label", "SELECTOR", "Which pipelines --prune may delete, as in team=billing", NULL, 'l'},
    SKIP_CHECK_FLAG,
    {0},
};

static const char details[] =
    "Creates or replaces each pipeline and credential in the files. If one is not\n"
    "valid, nothing changes. Write a secret as {from_env: NAME} or {from_file: PATH}.\n"
    "\n"
    "Examples:\n"
    "  syncctl pipeline apply -f fleet/ --dry-run\n"
    "  syncctl pipeline apply -f fleet/billing/ --prune -l team=billing";

static const struct action {
    const char *name, *planned;
} actions[] = {
    {"created", "would create"},
    {"updated", "would update"},
    {"deleted", "would delete"},
    {"unchanged", NULL},
};

struct application {
    struct session *session;
    struct manifest manifest;
    bool dry_run;
    json_t *plans;   /* by kind and then id, the `change` from the dry run */
    json_t *surplus; /* the pipelines to prune */
    json_t *results; /* {"kind", "id", "action", "diff"} */
    size_t counts[COUNT_OF(actions)];
    size_t failures;
    size_t partly_deleted;
    bool cut_off; /* no request can succeed any more */
};

static void record(struct application *application, const char *kind, const char *id,
                   const json_t *change)
{
    json_t *result = json_pack("{ss ss}", "kind", kind, "id", id);

    json_object_update(result, (json_t *)change);
    json_array_append_new(application->results, result);
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        const struct action *action = &actions[i];

        if (!text_equal(json_text(change, "action"), action->name))
            continue;
        application->counts[i]++;
        if (application->session->json || !action->planned)
            continue;
        output_line(stdout, "%s %s %s", application->dry_run ? action->planned : action->name, kind,
                    id);
        if (application->dry_run || text_equal(action->name, "updated"))
            changes_print(json_object_get(change, "diff"));
    }
}

static void report_failure(struct application *application, const struct error *error)
{
    error_report(error);
    application->failures++;
    application->cut_off |= client_is_cut_off(error);
}

/* A dry run has not stored the new credentials that the pipeline names. */
static void assume_credentials(struct application *application, const json_t *pipeline)
{
    static const char *const sides[] = {"source", "destination"};
    AUTO_BUFFER struct buffer ids = {0};

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const char *id = json_text(typed_config(json_at(pipeline, sides[i])), "credential_id");

        if (id && manifest_declares(&application->manifest, "credential", id))
            buffer_printf(&ids, "%s%s", ids.size ? "," : "", id);
    }
    path_add_query(&application->session->path, "assume_credentials", ids.data);
}

/* Returns the answer's `change`, or NULL after reporting the error. */
static json_t *put(struct application *application, const struct document *document,
                   bool is_dry_run)
{
    struct session *session = application->session;
    AUTO_FREE char *collection = xasprintf("%ss", manifest_kind(document->value));
    struct error error;

    path_set(&session->path, collection, json_text(document->value, "id"),
             is_dry_run ? "?dry_run=true" : "");
    if (is_dry_run)
        assume_credentials(application, document->value);

    AUTO_JSON json_t *answer =
        session_send(session, (struct request){"PUT", .body = document->value, .slow = !is_dry_run},
                     document, &error);

    if (!answer)
        report_failure(application, &error);
    return answer ? json_incref(json_child(answer, "change")) : NULL;
}

static void rehearse(struct application *application, const struct document *document)
{
    json_object_set_new(json_child(application->plans, manifest_kind(document->value)),
                        json_text(document->value, "id"), put(application, document, true));
}

static void carry_out(struct application *application, const struct document *document)
{
    const char *kind = manifest_kind(document->value), *id = json_text(document->value, "id");
    json_t *plan = json_object_get(json_object_get(application->plans, kind), id);
    AUTO_JSON json_t *change =
        application->dry_run || text_equal(json_text(plan, "action"), "unchanged")
            ? json_incref(plan)
            : put(application, document, false);

    if (change)
        record(application, kind, id, change);
}

static void each_of_kind(struct application *application, const char *kind,
                         void (*visit)(struct application *, const struct document *))
{
    const struct documents *documents = &application->manifest.documents;

    for (size_t i = 0; i < documents->count && !application->cut_off; i++)
        if (text_equal(manifest_kind(documents->items[i].value), kind))
            visit(application, &documents->items[i]);
}

static bool check_pruning(const struct session *session, const json_t *terms, struct error *error)
{
    if (!flag_given(session->invocation, "prune"))
        return !json_array_size(terms) || error_usage(error, "-l is only for --prune");
    if (selector_is_positive(terms))
        return true;
    error_usage(error, "--prune needs a selector that asks for a label");
    return error_hint(error, "label the pipelines of these files, and add -l NAME=VALUE");
}

static bool find_surplus(struct application *application, const json_t *terms, struct error *error)
{
    const struct documents *documents = &application->manifest.documents;
    bool is_relevant = false;

    for (size_t i = 0; i < documents->count; i++)
        is_relevant |=
            label_selector_matches(terms, json_object_get(documents->items[i].value, "labels"));
    if (!is_relevant) {
        error_invalid(error, "",
                      "no pipeline in the input matches the selector, so --prune would "
                      "delete all that do");
        return error_hint(error, "if that is meant, use: syncctl pipeline delete -l SELECTOR");
    }
    AUTO_JSON json_t *selected = selector_find(application->session, terms, error);
    json_t *pipeline;
    size_t i;

    json_array_clear(application->surplus);
    json_array_foreach (selected, i, pipeline)
        if (!manifest_declares(&application->manifest, "pipeline", json_text(pipeline, "id")))
            json_array_append(application->surplus, pipeline);
    return selected != NULL;
}

/*
 * If-Match protects a pipeline that has been changed, and perhaps relabelled, since it was listed.
 */
static void prune(struct application *application, const json_t *pipeline)
{
    struct session *session = application->session;
    const char *id = json_text(pipeline, "id");
    struct request request = {"DELETE", path_set(&session->path, "pipelines", id, ""),
                              .generation = json_int_or(pipeline, "generation", 0)};
    struct error error;
    AUTO_JSON json_t *change = json_pack("{ss s[]}", "action", "deleted", "diff");
    AUTO_JSON json_t *answer =
        application->dry_run ? json_object() : client_send(&session->client, &request, &error);

    if (!answer) {
        report_failure(application, &error);
        return;
    }
    json_object_set(change, "left_behind", json_object_get(answer, "left_behind"));
    record(application, "pipeline", id, change);
    application->partly_deleted += !await_report_leftovers(answer, &error);
}

static void print_summary(const struct application *application)
{
    AUTO_JSON json_t *list =
        json_pack("{sO sb}", "data", application->results, "dry_run", application->dry_run);
    AUTO_BUFFER struct buffer line = {0};

    for (size_t i = 0; i < COUNT_OF(actions); i++)
        buffer_printf(&line, "%s%zu %s", i ? ", " : "", application->counts[i], actions[i].name);
    if (application->session->json)
        output_json(list);
    else
        output_line(stdout, "%s%s", line.data, application->dry_run ? " (dry run)" : "");
}

static bool apply(struct application *application, struct error *error)
{
    struct session *session = application->session;
    AUTO_JSON json_t *terms = selector_terms(session, error);

    if (!terms || !check_pruning(session, terms, error) ||
        !manifest_read(&application->manifest, session, error) ||
        (json_array_size(terms) && !find_surplus(application, terms, error)))
        return false;
    each_of_kind(application, "credential", rehearse);
    each_of_kind(application, "pipeline", rehearse);
    if (application->failures)
        return error_set(error, application->cut_off ? ERROR_BLOCKED : ERROR_INVALID, "refused",
                         "nothing was changed");
    each_of_kind(application, "credential", carry_out);
    /* A pipeline may count on the new value of a credential that was refused. */
    if (!application->failures)
        each_of_kind(application, "pipeline", carry_out);
    /* A changed credential has raised the generation of each pipeline that uses it. */
    if (!application->failures && json_array_size(application->surplus) &&
        !find_surplus(application, terms, error))
        return false;
    for (size_t i = 0; i < json_array_size(application->surplus) && !application->failures; i++)
        prune(application, json_array_get(application->surplus, i));
    print_summary(application);
    if (!application->failures)
        return !application->partly_deleted ||
               error_set(error, ERROR_BLOCKED, "left_behind",
                         "%zu of %zu pruned pipelines were not wholly removed",
                         application->partly_deleted, json_array_size(application->surplus));

    size_t total = application->manifest.documents.count + json_array_size(application->surplus);

    error_set(error, ERROR_BLOCKED, "incomplete", "%zu of %zu were not applied",
              total - json_array_size(application->results), total);
    return error_hint(error, "put right what failed, and apply again");
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *plans = json_object(), *surplus = json_array(), *results = json_array();
    struct application application = {
        .session = session,
        .dry_run = flag_given(session->invocation, "dry-run") != NULL,
        .plans = plans,
        .surplus = surplus,
        .results = results,
    };
    bool succeeded = apply(&application, error);

    manifest_free(&application.manifest);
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
