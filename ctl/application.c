#include "ctl/application.h"

#include "common/text.h"
#include "ctl/changes.h"
#include "ctl/columns.h"
#include "ctl/request_batch.h"

const char *const action_names[] = {
    [ACTION_CREATED] = "created",
    [ACTION_UPDATED] = "updated",
    [ACTION_DELETED] = "deleted",
    [ACTION_UNCHANGED] = "unchanged",
};

static const char *const planned_names[ACTION_COUNT] = {
    [ACTION_CREATED] = "would create",
    [ACTION_UPDATED] = "would update",
    [ACTION_DELETED] = "would delete",
};

static const char *const sides[] = {"source", "destination"};

/* The PUTs of some declarations of one kind. */
struct puts {
    struct application *application;
    bool is_dry_run;
    size_t *indexes, count; /* in the manifest */
    json_t *bodies;         /* keeps those that were made for a request */
};

void application_init(struct application *application, struct session *session,
                      const struct manifest *manifest)
{
    *application = (struct application){
        .session = session,
        .manifest = manifest,
        .is_dry_run = flag_given(session->invocation, "dry-run") != NULL,
        .plans = xcalloc(manifest->count, sizeof(json_t *)),
        .is_applied = xcalloc(manifest->count, sizeof(bool)),
        .results = json_array(),
    };
}

void application_release(struct application *application)
{
    for (size_t i = 0; i < application->manifest->count; i++)
        json_decref(application->plans[i]);
    free(application->plans);
    free(application->is_applied);
    json_decref(application->results);
}

void application_record(struct application *application, enum declared_kind kind, const char *id,
                        const json_t *change)
{
    json_t *result = json_pack("{ss ss}", "kind", declared_kind_names[kind], "id", id);
    enum action action = 0;

    json_object_update(result, (json_t *)change);
    json_array_append_new(application->results, result);
    while (action < ACTION_UNCHANGED &&
           !text_equal(json_text(change, "action"), action_names[action]))
        action++;
    application->counts[action]++;
    if (application->session->json || action == ACTION_UNCHANGED)
        return;
    output_line(stdout, "%s %s %s",
                (application->is_dry_run ? planned_names : action_names)[action],
                declared_kind_names[kind], id);
    if (application->is_dry_run || action == ACTION_UPDATED)
        changes_print(json_object_get(change, "diff"));
    changes_print_reloads(json_object_get(change, "reloads"));
}

void application_fail(struct application *application, const struct error *error)
{
    error_report(error);
    application->failures++;
    application->is_cut_off |= client_is_cut_off(error);
}

static size_t index_of(const struct application *application, const struct declaration *declaration)
{
    return (size_t)(declaration - application->manifest->items);
}

static bool is_unchanged(const struct application *application, size_t index)
{
    return text_equal(json_text(application->plans[index], "action"),
                      action_names[ACTION_UNCHANGED]);
}

/* The declaration of the credential that a side names; or NULL. */
static const struct declaration *credential_of(const struct application *application,
                                               const struct declaration *pipeline, const char *side)
{
    return manifest_find(application->manifest, DECLARED_CREDENTIAL,
                         json_text(typed_config(json_at(pipeline->value, side)), "credential_id"));
}

/* A credential of the pipeline that is not as declared, after its dry run or after its change. */
static const struct declaration *failed_credential(const struct application *application,
                                                   const struct declaration *pipeline,
                                                   bool is_dry_run)
{
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const struct declaration *credential = credential_of(application, pipeline, sides[i]);
        size_t index = credential ? index_of(application, credential) : 0;

        if (credential &&
            !(is_dry_run ? application->plans[index] != NULL : application->is_applied[index]))
            return credential;
    }
    return NULL;
}

/* A dry run has stored none of the credentials, so it is sent those that are about to change. */
static json_t *with_credentials(const struct application *application,
                                const struct declaration *pipeline)
{
    json_t *body = json_copy(pipeline->value), *assumed = json_array();

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const struct declaration *credential = credential_of(application, pipeline, sides[i]);

        if (credential && !is_unchanged(application, index_of(application, credential)))
            json_array_append(assumed, credential->value);
    }
    if (json_array_size(assumed))
        json_object_set(body, "assume_credentials", assumed);
    json_decref(assumed);
    return body;
}

static void prepare_put(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct puts *puts = context;
    const struct application *application = puts->application;
    const struct declaration *declaration = &application->manifest->items[puts->indexes[index]];
    AUTO_FREE char *collection = xasprintf("%ss", declared_kind_names[declaration->kind]);
    json_t *body = puts->is_dry_run ? with_credentials(application, declaration)
                                    : json_incref(declaration->value);

    json_array_append_new(puts->bodies, body);
    *request = (struct request){"PUT", .body = body, .slow = !puts->is_dry_run};
    path_set(path, collection, declaration->id, puts->is_dry_run ? "?dry_run=true" : "");
    if (flag_given(application->session->invocation, "skip-check"))
        path_add_query(path, "skip_check", "true");
}

static void note_applied(struct application *application, size_t index, const json_t *change)
{
    const struct declaration *declaration = &application->manifest->items[index];

    application->is_applied[index] = true;
    application_record(application, declaration->kind, declaration->id, change);
}

static void finish_put(void *context, size_t number, json_t *answer, const struct error *error)
{
    const struct puts *puts = context;
    struct application *application = puts->application;
    size_t index = puts->indexes[number];

    if (error) {
        struct error blamed = *error;

        manifest_blame(&application->manifest->items[index], &blamed);
        application_fail(application, &blamed);
    } else if (puts->is_dry_run) {
        application->plans[index] = json_incref(json_child(answer, "change"));
    } else {
        note_applied(application, index, json_child(answer, "change"));
    }
}

/* Whether the declaration needs a request. If not, this deals with it. */
static bool needs_put(struct application *application, size_t index, bool is_dry_run)
{
    const struct declaration *declaration = &application->manifest->items[index];
    const struct declaration *credential = failed_credential(application, declaration, is_dry_run);
    struct error error;

    /* The pipeline may count on the credential's new value. */
    if (credential) {
        error_set(&error, ERROR_BLOCKED, "credential_failed",
                  "pipeline \"%s\" is left as it is, since its credential \"%s\" was refused",
                  declaration->id, credential->id);
        if (!is_dry_run)
            application_fail(application, &error);
        return false;
    }
    if (is_dry_run || !(application->is_dry_run || is_unchanged(application, index)))
        return true;
    note_applied(application, index, application->plans[index]);
    return false;
}

static void put_each(struct application *application, enum declared_kind kind, bool is_dry_run)
{
    const struct manifest *manifest = application->manifest;
    AUTO_FREE size_t *indexes = xcalloc(manifest->count, sizeof *indexes);
    AUTO_JSON json_t *bodies = json_array();
    struct puts puts = {application, is_dry_run, indexes, .bodies = bodies};
    struct error error;

    for (size_t i = 0; i < manifest->count && !application->is_cut_off; i++)
        if (manifest->items[i].kind == kind && needs_put(application, i, is_dry_run))
            indexes[puts.count++] = i;

    struct request_batch batch = {puts.count, prepare_put, finish_put, &puts};

    if (!request_batch_send(&application->session->client, &batch, &error))
        application_fail(application, &error);
}

bool application_plan(struct application *application, struct error *error)
{
    put_each(application, DECLARED_CREDENTIAL, true);
    put_each(application, DECLARED_PIPELINE, true);
    return !application->failures ||
           error_set(error, application->is_cut_off ? ERROR_BLOCKED : ERROR_INVALID, "refused",
                     "nothing was changed");
}

void application_carry_out(struct application *application)
{
    put_each(application, DECLARED_CREDENTIAL, false);
    put_each(application, DECLARED_PIPELINE, false);
}
