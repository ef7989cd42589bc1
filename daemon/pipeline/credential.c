#include "pipeline/credential.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/secrets.h"
#include "engine/tidy.h"
#include "pipeline/allow_list.h"
#include "pipeline/compare.h"
#include "pipeline/config.h"
#include "pipeline/document.h"
#include "pipeline/edit.h"
#include "pipeline/scope.h"
#include "pipeline/validate.h"
#include "store/pipelines.h"
#include "store/states.h"

/* One change to a credential, as it goes through the pipelines that use it. */
struct rotation {
    const struct caller *caller;
    const char *id, *detail;
    struct proposal *proposal;
    json_t *checked;       /* the set of source keys and destination keys that have a check */
    json_t *valid_streams; /* for validate_refilled */
    json_t *old_credentials, *new_credentials; /* by id, as config_fill_from keeps them */
};

const struct credential *credential_require(struct transaction *transaction, const char *id)
{
    const struct credential *credential = credentials_find_counted(transaction, id);

    transaction_require(transaction, credential != NULL, "credential", id);
    return credential;
}

/* NULL unless the credential exists, at the version that the caller expects. */
static const struct credential *lock_for_change(struct transaction *transaction,
                                                const struct caller *caller, const char *id)
{
    credentials_lock(transaction);

    const struct credential *credential = credential_require(transaction, id);

    return credential && caller_check_version(transaction, caller, "credential", id,
                                              time_format_ms(credential->updated_at).text)
               ? credential
               : NULL;
}

static const json_t *document_to_change(struct transaction *transaction,
                                        const struct caller *caller, const char *id)
{
    const struct credential *credential = lock_for_change(transaction, caller, id);

    return credential ? credentials_document(transaction, credential) : NULL;
}

/* Restores the redacted secrets of `edited`, and checks it. `stored` is NULL for a new credential.
 */
static bool validate(struct transaction *transaction, const struct caller *caller,
                     const json_t *stored, json_t *edited)
{
    struct error *error = &transaction->error;
    AUTO_MISTAKES struct mistakes mistakes = {0};

    tidy_document(edited); /* a patch does not say what type its keys are of */
    if (!scope_check_credential(transaction, edited) || !secrets_restore(edited, stored, error) ||
        !allow_list_check(caller->allow_list, !transaction->scope, stored, edited, NULL, "", error))
        return false;
    credential_find_mistakes(edited, &mistakes);
    return caller_accept(transaction, caller, &mistakes);
}

static const struct credential *create(struct transaction *transaction, const struct caller *caller,
                                       json_t *document)
{
    if (!validate(transaction, caller, NULL, document))
        return NULL;

    const char *id = document_id(document);

    credentials_lock(transaction);
    if (credentials_find(transaction, id)) {
        error_set(&transaction->error, ERROR_CONFLICT, "already_exists",
                  "a credential \"%s\" exists already", id);
        error_hint(&transaction->error, "to change it, run: syncctl credential update %s", id);
        return NULL;
    }
    credentials_save(transaction, document);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s created by %s", id,
                       caller->actor);
    return credential_require(transaction, id);
}

const struct credential *credential_create(struct transaction *transaction,
                                           const struct caller *caller, const json_t *body)
{
    return create(transaction, caller, document_of_body(body, &transaction->arena));
}

/* Pipelines that ask the same of one account, or reach the same database, share a check. */
static void propose_checks(struct rotation *rotation, const struct pipeline_state *state,
                           json_t *filled, struct arena *lasting)
{
    const struct pipeline *pipeline = &state->pipeline;

    for (enum side side = SIDE_SOURCE; filled && side <= SIDE_DESTINATION; side++) {
        if (!text_equal(pipeline->credential_ids[side], rotation->id))
            continue;

        const char *key = side == SIDE_SOURCE ? pipeline_source_key(filled, state->arena)
                                              : pipeline->destination_key;

        if (json_object_get(rotation->checked, key))
            continue;
        json_object_set_new(rotation->checked, key, json_true());
        proposal_add_check(rotation->proposal, state->drops_checkpoint ? NULL : pipeline->id,
                           filled, side, lasting);
    }
}

/* There is no use in writing thousands of pipelines only to undo it. */
static bool is_kept(const struct proposal *proposal)
{
    return !proposal->is_trial || !proposal->checks;
}

/* For a rotation to the same keys: those are checked too, and failing pipelines try again. */
static bool confirm_user(struct transaction *transaction, struct pipeline_state *state,
                         struct arena *lasting, void *context)
{
    struct rotation *rotation = context;
    const json_t *document = pipelines_document(transaction, &state->pipeline);

    propose_checks(rotation, state,
                   config_fill_from(transaction, document, rotation->old_credentials), lasting);
    if (!state->pipeline.failing_since)
        return false;
    workflow_retry(state);
    return is_kept(rotation->proposal);
}

static bool validate_user(struct transaction *transaction, const struct rotation *rotation,
                          const struct pipeline *user, json_t *filled)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (text_equal(user->credential_ids[side], rotation->id) &&
            !validate_refilled(transaction, filled, side, rotation->valid_streams))
            return false;
    return true;
}

static bool rotate_user(struct transaction *transaction, struct pipeline_state *state,
                        struct arena *lasting, void *context)
{
    struct rotation *rotation = context;
    const struct pipeline *user = state->stored;
    const json_t *document = pipelines_document(transaction, user);
    const json_t *before = config_fill_from(transaction, document, rotation->old_credentials);
    json_t *after = config_fill_from(transaction, document, rotation->new_credentials);
    struct user_request request = {.actor = rotation->caller->actor, .detail = rotation->detail};

    /* A pipeline may itself name the address to which the new secret would go. */
    if (!after || !scope_check_rotation(transaction, user, document, before, after) ||
        !validate_addresses(transaction, rotation->caller, before, document, after) ||
        !validate_user(transaction, rotation, user, after))
        return error_prefix(&transaction->error, "pipeline \"%s\"", user->id);
    if (!edit_request(transaction, state, before, after, request))
        return false;
    propose_checks(rotation, state, after, lasting);
    proposal_add_reload(transaction, rotation->proposal, user, before, after);
    return is_kept(rotation->proposal);
}

/* `stored` is the credential as it was before this change. */
static void visit_users(struct transaction *transaction, const struct caller *caller,
                        const json_t *stored, state_visitor *visit, struct proposal *proposal)
{
    const char *id = document_id(stored);
    struct rotation rotation = {
        .caller = caller,
        .id = id,
        .detail = arena_printf(&transaction->arena, "changed: credential %s", id),
        .proposal = proposal,
        .checked = transaction_own(transaction, json_object()),
        .valid_streams = transaction_own(transaction, json_object()),
        .old_credentials =
            transaction_own(transaction, json_pack("{so}", id, json_deep_copy(stored))),
        .new_credentials = transaction_own(transaction, json_object()),
    };

    states_visit(transaction, pipelines_using(transaction, id), visit, &rotation);
}

static void save(struct transaction *transaction, const struct caller *caller, const json_t *edited)
{
    credentials_save(transaction, edited);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s changed by %s",
                       document_id(edited), caller->actor);
}

static const struct credential *replace(struct transaction *transaction,
                                        const struct caller *caller, const json_t *stored,
                                        json_t *edited, bool confirms, struct proposal *proposal)
{
    const char *id = document_id(stored), *type = document_type(stored);
    struct error *error = &transaction->error;

    if (!text_equal(document_type(edited), type)) {
        error_invalid(error, "type", "is \"%s\", and cannot be changed", type);
        return NULL;
    }
    if (!document_require_id(edited, id, error) || !validate(transaction, caller, stored, edited))
        return NULL;

    bool changes = !json_equal(edited, stored);

    if ((changes || confirms) && !scope_check_users(transaction, id))
        return NULL;
    if (changes)
        save(transaction, caller, edited);
    /* New keys are an edit of each pipeline that uses the credential, and new labels are not. */
    if (!json_equal(document_config(edited), document_config(stored)))
        visit_users(transaction, caller, stored, rotate_user, proposal);
    else if (confirms && !changes)
        visit_users(transaction, caller, stored, confirm_user, proposal);
    return credential_require(transaction, id);
}

const struct credential *credential_put(struct transaction *transaction,
                                        const struct caller *caller, const char *id,
                                        const json_t *body, struct proposal *proposal)
{
    json_t *edited = document_of_body(body, &transaction->arena);

    proposal->after = edited;
    credentials_lock(transaction);
    if (!credentials_find(transaction, id) && !caller->if_match)
        return document_require_id(edited, id, &transaction->error)
                   ? create(transaction, caller, edited)
                   : NULL;
    proposal->before = document_to_change(transaction, caller, id);
    return proposal->before
               ? replace(transaction, caller, proposal->before, edited, false, proposal)
               : NULL;
}

const struct credential *credential_patch(struct transaction *transaction,
                                          const struct caller *caller, const char *id,
                                          const json_t *body, struct proposal *proposal)
{
    const json_t *stored = document_to_change(transaction, caller, id);

    if (!stored)
        return NULL;

    const char *type = document_type(stored);
    json_t *edited = document_of_body(body, &transaction->arena);
    json_t *changes = json_object_get(edited, type);

    if (json_is_object(changes)) {
        json_t *merged = json_deep_copy(document_config(stored));

        document_merge(merged, changes);
        json_object_set_new(edited, type, merged);
    }

    json_t *whole = transaction_own(transaction, json_deep_copy(stored));

    document_merge(whole, edited);
    return replace(transaction, caller, stored, whole, true, proposal);
}

bool credential_assume(struct transaction *transaction, const struct caller *caller,
                       const json_t *body)
{
    json_t *document = document_of_body(body, &transaction->arena);
    const char *id = document_id(document) ? document_id(document) : "";

    if (!scope_admit_credential(transaction, (struct scope_subject){id, true, .may_create = true}))
        return false;

    const struct credential *credential = credentials_find(transaction, id);
    const json_t *stored = credential ? credentials_document(transaction, credential) : NULL;

    if (transaction_failed(transaction) || !validate(transaction, caller, stored, document)) {
        json_array_clear(caller->mistakes); /* their fields are not the pipeline's */
        return error_prefix(&transaction->error, "credential \"%.80s\"", id);
    }
    credentials_save(transaction, document);
    return true;
}

void credential_delete(struct transaction *transaction, const struct caller *caller, const char *id)
{
    const struct credential *credential = lock_for_change(transaction, caller, id);

    if (!credential || !scope_check_users(transaction, id))
        return;
    if (credential->used_by) {
        error_set(&transaction->error, ERROR_CONFLICT, "in_use",
                  "the credential \"%s\" is in use by %lld pipeline%s", id,
                  (long long)credential->used_by, credential->used_by == 1 ? "" : "s");
        error_hint(&transaction->error, "to see which, run: syncctl pipeline list --credential %s",
                   id);
    }
    credentials_remove(transaction, id);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s deleted by %s", id,
                       caller->actor);
}
