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

struct sending {
    const struct apply_round *round;
    struct mistakes *mistakes; /* by PUT */
};

static void prepare_put(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct sending *sending = context;
    const struct apply_round *round = sending->round;
    const struct application *application = round->apply->context;
    const struct apply_put *put = &round->puts[index];
    AUTO_FREE char *collection = xasprintf("%ss", declared_kind_names[put->declaration->kind]);

    *request = (struct request){"PUT", .body = put->body, .slow = !round->is_dry_run,
                                .mistakes = &sending->mistakes[index]};
    path_set(path, collection, put->declaration->id, round->is_dry_run ? "?dry_run=true" : "");
    if (flag_given(application->session->invocation, "skip-check"))
        path_add_query(path, "skip_check", "true");
}

static void finish_put(void *context, size_t index, json_t *answer, const struct error *error)
{
    const struct sending *sending = context;
    struct mistakes *mistakes = &sending->mistakes[index];

    if (!mistakes_count(mistakes))
        apply_answer(sending->round, index, answer, error);
    for (size_t i = 0; i < mistakes_count(mistakes); i++) {
        struct error mistake = mistakes_get(mistakes, i);

        apply_answer(sending->round, index, NULL, &mistake);
    }
    mistakes_free(mistakes);
}

static bool send_round(void *context, const struct apply_round *round)
{
    struct application *application = context;
    AUTO_FREE struct mistakes *mistakes = xcalloc(round->count, sizeof *mistakes);
    struct request_batch batch = {round->count, prepare_put, finish_put,
                                  &(struct sending){round, mistakes}};
    struct error error;

    if (request_batch_send(&application->session->client, &batch, &error))
        return !application->is_cut_off;
    if (application->is_review)
        return false;
    application_fail(application, &error);
    return !application->is_cut_off;
}

static void on_applied(void *context, const struct declaration *declaration, const json_t *change)
{
    application_record(context, declaration->kind, declaration->id, change);
}

static void on_refused(void *context, const struct declaration *declaration,
                       const struct error *error)
{
    struct application *application = context;

    if (application->is_review &&
        (error->kind != ERROR_INVALID || document_is_unread(declaration->value, error->field)))
        return;
    /* A refused plan changes nothing at all, so there is no need to list what it leaves alone. */
    if (application->has_planned || !text_equal(error->code, "credential_failed"))
        application_fail(application, error);
}

void application_init(struct application *application, struct session *session,
                      const struct manifest *manifest)
{
    static const struct apply_hooks hooks = {send_round, on_applied, on_refused};

    *application = (struct application){
        .session = session,
        .manifest = manifest,
        .is_dry_run = flag_given(session->invocation, "dry-run") != NULL,
        .results = json_array(),
    };
    apply_init(&application->apply, manifest, &hooks, application);
}

void application_release(struct application *application)
{
    apply_release(&application->apply);
    json_decref(application->results);
}

bool application_plan(struct application *application, struct error *error)
{
    apply_plan(&application->apply);
    application->has_planned = true;
    return !application->failures ||
           error_set(error, application->is_cut_off ? ERROR_BLOCKED : ERROR_INVALID, "refused",
                     "nothing was changed");
}

void application_review(struct application *application)
{
    const struct manifest *manifest = application->manifest;

    for (size_t i = 0; i < manifest->count; i++) {
        const struct declaration *each = &manifest->items[i];

        if (manifest_find(manifest, each->kind, each->id) != each)
            application->apply.stages[i] = APPLY_HELD;
    }
    application->is_review = true;
    apply_plan(&application->apply);
}

void application_carry_out(struct application *application)
{
    apply_carry_out(&application->apply, application->is_dry_run);
}
