#include "pipeline/edit.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/saved_pipeline.h"
#include "engine/secrets.h"
#include "pipeline/compare.h"
#include "pipeline/config.h"
#include "pipeline/document.h"
#include "pipeline/scope.h"
#include "pipeline/validate.h"
#include "store/checkpoints.h"
#include "store/leftovers.h"
#include "store/pipelines.h"
#include "store/states.h"

static bool keeps_account(struct transaction *transaction, const struct pipeline *pipeline,
                          const json_t *before, const json_t *after)
{
    const char *account = pipeline->was_set_up ? pipeline_account(before) : NULL;

    if (!account || text_equal(account, pipeline_account(after)))
        return true;

    AUTO_FREE char *field =
        xasprintf("source.%s.%s", document_type(document_side(after, SIDE_SOURCE)),
                  pipeline_account_key(before));

    error_invalid(&transaction->error, field, "the pipeline \"%s\" is pinned to the account %s",
                  pipeline->id, account);
    return error_hint(&transaction->error, "make a new pipeline for another account");
}

bool edit_request(struct transaction *transaction, struct pipeline_state *state,
                  const json_t *before, const json_t *after, struct user_request request)
{
    if (transaction_failed(transaction) ||
        !keeps_account(transaction, &state->pipeline, before, after))
        return false;

    struct edit edit = compare_edit(before, after, &transaction->arena);

    if (edit.old_address)
        edit.old_document = pipelines_seal_for_job(transaction, state->pipeline.id, before);
    state->pipeline.poll_interval_ms = pipeline_poll_interval_ms(after);
    if (!before || !text_equal(pipeline_account(before), pipeline_account(after)))
        pipelines_set_account(transaction, state->pipeline.id, pipeline_account(after));
    request.edit = &edit;
    workflow_request(state, &request);
    return !transaction_failed(transaction);
}

/* The desired status is a column, so it is taken out of the document that is stored. */
static struct user_request take_request(const struct caller *caller, json_t *document)
{
    struct user_request request = {.actor = caller->actor};

    request.sets_status = document_desired_status(document, &request.status);
    document_remove_desired_status(document);
    return request;
}

/* NULL if they are as in `stored`, which is NULL for a new pipeline. */
static const struct schedules *changed_schedules(struct transaction *transaction,
                                                 const json_t *stored, const json_t *document)
{
    struct schedules schedules = schedules_of(document, &transaction->arena);

    return documents_differ_in_schedules(stored, document)
               ? arena_copy(&transaction->arena, &schedules, sizeof schedules)
               : NULL;
}

static void set_document(struct transaction *transaction, struct pipeline *pipeline,
                         const json_t *document)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        pipeline->credential_ids[side] = document_credential_id(document, side);
    pipelines_set_document(transaction, pipeline, document);
}

static void propose_checks(struct transaction *transaction, struct proposal *proposal,
                           const char *id, const json_t *before, json_t *after)
{
    /* The key may not read the new streams, and another pipeline may own them. */
    bool changes_streams = !json_equal(document_stream_selection(before, &transaction->arena),
                                       document_stream_selection(after, &transaction->arena));

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (changes_streams || json_differ_at(before, after, side_name(side)))
            proposal_add_check(proposal, id, after, side, &transaction->arena);
}

/* The state in an answer of this API is ignored, since its tables hold their own checkpoint. */
static void import_sync_state(struct transaction *transaction, const char *id, const json_t *body)
{
    AUTO_JSON json_t *sync_state = NULL;

    if (!document_is_api_answer(body) && !transaction_failed(transaction) &&
        pipeline_saved_state(body, &sync_state, &transaction->error) && sync_state)
        checkpoints_save(transaction, id, sync_state, NULL);
}

static struct pipeline_state *insert(struct transaction *transaction, const char *id)
{
    if (!scope_admit_pipeline(transaction, (struct scope_subject){id, true, .may_create = true}))
        return NULL;

    struct pipeline_state *state = states_create(transaction, id);

    if (!state && !transaction_failed(transaction)) {
        error_set(&transaction->error, ERROR_CONFLICT, "already_exists",
                  "a pipeline \"%s\" exists already", id);
        error_hint(&transaction->error, "choose another id, or delete that pipeline first");
    }
    return state;
}

static const struct pipeline *create(struct transaction *transaction, const struct caller *caller,
                                     json_t *document, const json_t *body,
                                     struct proposal *proposal)
{
    json_t *filled = scope_check_pipeline(transaction, NULL, document) &&
                             secrets_restore(document, NULL, &transaction->error)
                         ? validate_document(transaction, caller, NULL, document)
                         : NULL;

    if (!filled)
        return NULL;

    struct user_request request = take_request(caller, document);
    const char *id = document_id(document);

    if (request.sets_status && request.status == DESIRED_DELETED) {
        error_invalid(&transaction->error, "desired_status",
                      "must be active or paused for a new pipeline");
        return NULL;
    }
    struct pipeline_state *state = insert(transaction, id);

    if (!state)
        return NULL;
    leftovers_clear(transaction, id);
    request.schedules = changed_schedules(transaction, NULL, document);
    set_document(transaction, &state->pipeline, document);
    import_sync_state(transaction, id, body);
    if (!edit_request(transaction, state, NULL, filled, request))
        return NULL;
    states_save(transaction, state);
    propose_checks(transaction, proposal, id, NULL, filled);
    return &state->pipeline;
}

const struct pipeline *edit_create(struct transaction *transaction, const struct caller *caller,
                                   const json_t *body, struct proposal *proposal)
{
    return create(transaction, caller, document_of_body(body, &transaction->arena), body, proposal);
}

/* A pause or a deletion is not validated: a file or a program that is named may be gone. */
static bool only_stops(const json_t *stored, json_t *edited)
{
    AUTO_JSON json_t *rest = json_copy(edited);
    enum desired_status status;

    document_remove_desired_status(rest);
    return document_desired_status(edited, &status) && status != DESIRED_ACTIVE &&
           json_equal(rest, stored);
}

static const struct pipeline *replace(struct transaction *transaction, const struct caller *caller,
                                      struct pipeline_state *state, const json_t *stored,
                                      json_t *edited, struct proposal *proposal)
{
    struct pipeline *pipeline = &state->pipeline;
    const json_t *pins = validate_complete_edit(transaction, pipeline, stored, edited);
    const json_t *before = pins ? config_fill(transaction, stored) : NULL;

    if (!before)
        return NULL;

    json_t *after = only_stops(stored, edited)
                        ? config_fill(transaction, edited)
                        : validate_document(transaction, caller, before, edited);

    if (!after)
        return NULL;

    struct user_request request = take_request(caller, edited);

    request.detail = document_describe_edit(stored, edited, &transaction->arena);
    request.schedules = changed_schedules(transaction, stored, edited);
    if (!documents_differ_for_runs(stored, edited)) {
        if (request.detail)
            set_document(transaction, pipeline, edited);
        workflow_request(state, &request);
        states_save(transaction, state);
        return pipeline;
    }
    pipeline->pinned = pins;
    set_document(transaction, pipeline, edited);
    if (!edit_request(transaction, state, before, after, request))
        return NULL;
    states_save(transaction, state);
    propose_checks(transaction, proposal, pipeline->id, before, after);
    proposal_add_reload(transaction, proposal, pipeline, before, after);
    return pipeline;
}

/* NULL unless the pipeline exists, at the generation that the caller expects. */
static const json_t *document_to_change(struct transaction *transaction,
                                        const struct caller *caller,
                                        const struct pipeline_state *state)
{
    return state && caller_check_generation(transaction, caller, &state->pipeline)
               ? pipelines_document(transaction, &state->pipeline)
               : NULL;
}

static const json_t *as_written(struct transaction *transaction, const struct pipeline *pipeline)
{
    json_t *document = pipelines_document(transaction, pipeline);

    document_set_desired_status(document, pipeline->desired_status);
    return document;
}

const struct pipeline *edit_put(struct transaction *transaction, const struct caller *caller,
                                const char *id, const json_t *body, struct proposal *proposal)
{
    struct pipeline_state *state =
        caller->if_match ? states_require(transaction, id) : states_load(transaction, id);
    const json_t *stored = document_to_change(transaction, caller, state);
    json_t *edited = document_of_body(body, &transaction->arena);
    const struct pipeline *pipeline = NULL;
    enum desired_status status;

    if (stored) {
        proposal->before = as_written(transaction, &state->pipeline);
        /* In a PATCH, repeating the desired status asks for a retry. In a PUT it does not. */
        if (document_desired_status(edited, &status) && status == state->pipeline.desired_status)
            document_remove_desired_status(edited);
        pipeline = replace(transaction, caller, state, stored, edited, proposal);
    } else if (!transaction_failed(transaction) &&
               document_require_id(edited, id, &transaction->error)) {
        pipeline = create(transaction, caller, edited, body, proposal);
    }
    proposal->after = pipeline ? as_written(transaction, pipeline) : NULL;
    return pipeline;
}

const struct pipeline *edit_patch(struct transaction *transaction, const struct caller *caller,
                                  const char *id, const json_t *body, struct proposal *proposal)
{
    struct pipeline_state *state = states_require(transaction, id);
    const json_t *stored = document_to_change(transaction, caller, state);

    if (!stored)
        return NULL;

    json_t *edited = transaction_own(transaction, json_deep_copy(stored));

    document_merge(edited, document_of_body(body, &transaction->arena));
    return replace(transaction, caller, state, stored, edited, proposal);
}

static bool pause_restored(struct transaction *transaction, struct pipeline_state *state,
                           struct arena *lasting, void *context)
{
    (void)transaction;
    (void)lasting;
    (void)context;
    workflow_pause_restored(state);
    return true;
}

void edit_pause_restored(struct transaction *transaction)
{
    states_visit(transaction, pipelines_active(transaction), pause_restored, NULL);
}
