/* Creating and changing pipelines. */
#include "api/routes.h"

#include "api/body.h"
#include "api/change.h"
#include "api/view.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/handover.h"
#include "pipeline/validate.h"
#include "scheduler/configs.h"
#include "scheduler/lifecycle.h"
#include "scheduler/takeover.h"
#include "store/checkpoints.h"
#include "store/leftovers.h"
#include "store/pipelines.h"

static void save_document(struct transaction *transaction, json_t *pipeline, const json_t *document)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        AUTO_FREE char *column = xasprintf("%s_credential", side_name(side));

        json_object_del(pipeline, column);
        json_object_set(pipeline, column,
                        json_object_get(pipeline_config(document, side), "credential_id"));
    }
    pipelines_save_document(transaction, pipeline, document);
}

/* `before` is NULL for a new pipeline. */
static json_t *result_of(struct transaction *transaction, const json_t *pipeline,
                         const json_t *before, json_t *after, const json_t *arguments)
{
    json_t *checks = json_array();
    /* The key may not read them, and another pipeline may own them. */
    bool other_streams = configs_differ_in_streams(before, after);

    for (enum side side = SIDE_SOURCE; after && side <= SIDE_DESTINATION; side++)
        if (json_differ_at(before, after, side_name(side)) || other_streams)
            json_array_append_new(
                checks, change_check(after, side_name(side),
                                     checkpoints_state(transaction, json_text(pipeline, "id"))));
    return change_propose(transaction, arguments, view_pipeline(transaction, pipeline), checks);
}

/* Takes `desired_status` out of the document, and gives it to the row. */
static void move_desired_status(json_t *document, json_t *pipeline)
{
    json_object_set(pipeline, "desired_status", json_object_get(document, "desired_status"));
    json_object_del(document, "desired_status");
}

/* An answer of this API has a `generation`, and its state is of tables that have a checkpoint. */
static void take_over_state(struct transaction *transaction, const char *id, const json_t *body)
{
    AUTO_JSON json_t *state = NULL;

    if (!json_object_get(body, "generation") && !transaction_failed(transaction) &&
        pipeline_saved_state(body, &state, &transaction->error) && state)
        checkpoints_save(transaction, id, state, NULL);
}

static json_t *create(struct transaction *transaction, json_t *document, const json_t *arguments)
{
    json_t *filled = secrets_restore(document, NULL, &transaction->error)
                         ? vet_document(transaction, NULL, document, arguments)
                         : NULL;
    const char *id = json_text(document, "id");

    if (!filled)
        return NULL;
    if (text_equal(json_text(document, "desired_status"), "deleted")) {
        error_invalid(&transaction->error, "desired_status", "must be active or paused at first");
        return NULL;
    }
    json_t *pipeline = pipelines_insert(transaction, id);

    if (!pipeline) {
        if (!transaction_failed(transaction)) {
            error_set(&transaction->error, ERROR_CONFLICT, "already_exists",
                      "a pipeline \"%s\" exists already", id);
            error_hint(&transaction->error, "choose another id, or delete that pipeline first");
        }
        return NULL;
    }
    leftovers_clear(transaction, id);
    move_desired_status(document, pipeline);
    configs_replace(transaction, pipeline, NULL, filled);
    save_document(transaction, pipeline, document);
    take_over_state(transaction, id, json_object_get(arguments, "body"));
    lifecycle_request(transaction, pipeline, ON_CREATE, json_text(arguments, "actor"), NULL);
    return result_of(transaction, pipeline, NULL, filled, arguments);
}

static json_t *pipeline_create(struct transaction *transaction, json_t *arguments)
{
    json_t *document = body_document(transaction, arguments);

    if (!json_object_get(document, "id"))
        json_object_set(document, "id", json_object_get(arguments, "new_id"));
    return create(transaction, document, arguments);
}

/* Which of the document's top-level keys an edit changes, for the history. NULL for none. */
static char *describe_edit(const json_t *stored, const json_t *edited)
{
    static const char *const keys[] = {"labels", "source", "destination", "streams",
                                       "default_streams"};
    struct buffer detail = {0};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_differ_at(stored, edited, keys[i]))
            buffer_printf(&detail, "%s %s", detail.size ? "" : "changed:", keys[i]);
    return detail.data;
}

/* Such an edit is not validated: a file or a program that the pipeline names may be gone. */
static bool only_stops(const json_t *stored, json_t *edited)
{
    const char *wish = json_text(edited, "desired_status");
    AUTO_JSON json_t *rest = json_copy(edited);

    json_object_del(rest, "desired_status");
    return (text_equal(wish, "paused") || text_equal(wish, "deleted")) && json_equal(rest, stored);
}

/* Gives the pipeline the whole document `edited`. Sending what it has already changes nothing. */
static json_t *replace(struct transaction *transaction, json_t *pipeline, const json_t *stored,
                       json_t *edited, const json_t *arguments)
{
    if (!vet_edit(transaction, pipeline, stored, edited))
        return NULL;

    json_t *before = configs_fill(transaction, stored);
    json_t *after = only_stops(stored, edited)
                        ? configs_fill(transaction, edited)
                        : vet_document(transaction, before, edited, arguments);

    if (!after)
        return NULL;

    const char *wish = json_text(after, "desired_status");
    bool new_wish = wish && !text_equal(wish, json_text(pipeline, "desired_status"));
    bool starts = text_equal(wish, "active");
    bool restarts = starts && (new_wish || json_int_or(pipeline, "failing_since", 0));
    AUTO_FREE char *detail = describe_edit(stored, edited);
    enum trigger trigger = detail ? ON_EDIT : ON_START;

    move_desired_status(edited, pipeline);
    if (detail) {
        configs_replace(transaction, pipeline, before, after);
        save_document(transaction, pipeline, edited);
    }
    if (text_equal(wish, "deleted"))
        trigger = ON_DELETE;
    else if (text_equal(wish, "paused") && pipelines_status(pipeline) == STATUS_PAUSED)
        trigger = ON_EDIT;
    if (restarts)
        takeover_allow(pipeline);
    if (detail || new_wish || restarts)
        lifecycle_request(transaction, pipeline, trigger, json_text(arguments, "actor"), detail);
    else if (starts)
        lifecycle_retry(transaction, pipeline);
    return result_of(transaction, pipeline, before, after, arguments);
}

/* A stored pipeline as its user would write it, or NULL if there is none. */
static json_t *as_written(struct transaction *transaction, const char *id)
{
    const json_t *pipeline = pipelines_find(transaction, id);
    json_t *document = pipeline ? pipelines_document(transaction, pipeline) : NULL;

    json_object_set(document, "desired_status", json_object_get(pipeline, "desired_status"));
    return document;
}

static json_t *put(struct transaction *transaction, const json_t *arguments, bool exists)
{
    const char *id = json_text(arguments, "id");
    json_t *edited = body_document(transaction, arguments), *pipeline, *stored;

    if (!exists && !json_object_get(arguments, "if_match")) {
        if (!body_take_id(edited, id, &transaction->error))
            return NULL;
        return create(transaction, edited, arguments);
    }
    if (!(pipeline = vet_target(transaction, arguments)) ||
        !(stored = pipelines_document(transaction, pipeline)))
        return NULL;
    /* Saying again what is so is no request to retry, as it is in a PATCH. */
    if (text_equal(json_text(edited, "desired_status"), json_text(pipeline, "desired_status")))
        json_object_del(edited, "desired_status");
    return replace(transaction, pipeline, stored, edited, arguments);
}

static json_t *pipeline_put(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id");

    if (json_object_get(arguments, "assume_credentials") &&
        !json_flag_or(arguments, "dry_run", false)) {
        error_invalid(&transaction->error, "assume_credentials", "needs dry_run=true");
        return NULL;
    }
    const json_t *before = as_written(transaction, id);
    json_t *result = put(transaction, arguments, before);

    return change_describe(result, before, result ? as_written(transaction, id) : NULL);
}

static json_t *pipeline_patch(struct transaction *transaction, json_t *arguments)
{
    json_t *pipeline = vet_target(transaction, arguments);
    const json_t *stored = pipeline ? pipelines_document(transaction, pipeline) : NULL;

    if (!stored)
        return NULL;

    json_t *edited = transaction_own(transaction, json_deep_copy(stored));

    body_merge(edited, body_document(transaction, arguments));
    return replace(transaction, pipeline, stored, edited, arguments);
}

static const struct parameter checked[] = {SKIP_CHECK, {0}};

static const struct parameter application[] = {
    SKIP_CHECK,
    DRY_RUN,
    {"assume_credentials", PARAMETER_TEXT,
     .summary = "For a dry run: credentials that are about to exist, separated by commas"},
    {0},
};

const struct route edit_routes[] = {
    {"POST", "/pipelines", "Create a pipeline", handle_change, pipeline_create, checked, ROLE_ADMIN,
     .body = "PipelineInput", .answer = "Pipeline", .status = 201},
    {"PUT", "/pipelines/{id}", "Create or replace a pipeline", handle_change, pipeline_put,
     application, ROLE_ADMIN, .body = "PipelineInput", .answer = "Pipeline"},
    {"PATCH", "/pipelines/{id}", "Replace some of a pipeline's keys", handle_change, pipeline_patch,
     checked, ROLE_ADMIN, .body = "Changes", .answer = "Pipeline"},
    {0},
};
