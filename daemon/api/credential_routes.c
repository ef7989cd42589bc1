/* Credentials: secrets that pipelines share by name. */
#include "api/routes.h"

#include "api/body.h"
#include "api/change.h"
#include "api/view.h"
#include "common/json.h"
#include "common/text.h"
#include "pipeline/allow_list.h"
#include "pipeline/validate.h"
#include "scheduler/configs.h"
#include "scheduler/lifecycle.h"
#include "store/checkpoints.h"
#include "store/credentials.h"
#include "store/pipelines.h"

static json_t *view_credential(struct transaction *transaction, const json_t *row)
{
    json_t *view = row ? secrets_redact(credentials_document(transaction, row)) : NULL;

    json_object_update_new(view, view_columns(row, "created_at updated_at used_by"));
    return view;
}

static json_t *named_credential(struct transaction *transaction, const json_t *arguments)
{
    const char *id = json_text(arguments, "id");

    return transaction_require(transaction, credentials_find_counted(transaction, id), "credential",
                               id);
}

/* The credential of the path, if it is at the version that If-Match asks for. */
static json_t *credential_to_change(struct transaction *transaction, const json_t *arguments)
{
    credentials_lock(transaction);

    json_t *row = named_credential(transaction, arguments);

    return row && view_matches(transaction, "credential", row, arguments) ? row : NULL;
}

static json_t *credential_list(struct transaction *transaction, json_t *arguments)
{
    return view_page(transaction, credentials_list(transaction, arguments), arguments,
                     view_credential);
}

static json_t *credential_get(struct transaction *transaction, json_t *arguments)
{
    return view_credential(transaction, named_credential(transaction, arguments));
}

/* Makes `edited` whole, and checks it. `stored` is NULL for a new credential. */
static bool take_in(json_t *edited, const json_t *stored, const json_t *arguments,
                    struct error *error)
{
    return secrets_restore(edited, stored, error) &&
           allow_change(json_object_get(arguments, "allowed"), stored, edited, NULL, "", error) &&
           credential_validate(edited, error);
}

static json_t *create(struct transaction *transaction, json_t *document, const json_t *arguments)
{
    if (!take_in(document, NULL, arguments, &transaction->error))
        return NULL;
    credentials_lock(transaction);
    if (credentials_find(transaction, json_text(document, "id"))) {
        error_set(&transaction->error, ERROR_CONFLICT, "already_exists",
                  "a credential \"%s\" exists already", json_text(document, "id"));
        error_hint(&transaction->error, "to change it, run: syncctl credential update %s",
                   json_text(document, "id"));
        return NULL;
    }
    credentials_save(transaction, document);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s created by %s",
                       json_text(document, "id"), json_text(arguments, "actor"));
    return credential_get(transaction, document);
}

static json_t *credential_create(struct transaction *transaction, json_t *arguments)
{
    return create(transaction, body_document(transaction, arguments), arguments);
}

/* Equal for pipelines that ask the same of one account, or reach the same database. */
static char *check_key(const json_t *pipeline, const json_t *filled, enum side side)
{
    const json_t *config = pipeline_config(filled, SIDE_SOURCE);

    if (side == SIDE_DESTINATION)
        return xstrdup(json_text(pipeline, "destination_key"));

    AUTO_JSON json_t *asked = json_pack(
        "[O? O? O? O? O?]", json_object_get(config, "account_id"),
        json_object_get(config, "connected_accounts"), json_object_get(config, "poll_events"),
        json_object_get(filled, "streams"), json_object_get(filled, "default_streams"));

    return json_compact(asked);
}

/* Adds to `checks`, by check_key, those of the sides on which the pipeline uses the credential. */
static void add_checks(struct transaction *transaction, json_t *checks, const json_t *pipeline,
                       json_t *filled, const char *credential_id)
{
    for (enum side side = SIDE_SOURCE; filled && side <= SIDE_DESTINATION; side++) {
        AUTO_FREE char *column = xasprintf("%s_credential", side_name(side));
        AUTO_FREE char *key = check_key(pipeline, filled, side);

        if (text_equal(json_text(pipeline, column), credential_id) && !json_object_get(checks, key))
            json_object_set_new(
                checks, key,
                change_check(filled, side_name(side),
                             checkpoints_state(transaction, json_text(pipeline, "id"))));
    }
}

static json_t *values_of(json_t *object)
{
    json_t *values = json_array(), *value;
    const char *key;

    json_object_foreach (object, key, value)
        json_array_append(values, value);
    return values;
}

/* For a rotation to the keys that it has: they are checked too, and failing pipelines try again. */
static json_t *confirm(struct transaction *transaction, const char *id)
{
    json_t *users = pipelines_using(transaction, id), *each;
    AUTO_JSON json_t *checks = json_object();
    size_t i;

    json_array_foreach (users, i, each) {
        add_checks(transaction, checks, each, configs_of(transaction, each), id);
        if (json_int_or(each, "failing_since", 0))
            lifecycle_retry(transaction, each);
    }
    return values_of(checks);
}

/* Stores the credential and wakes its pipelines. Returns the checks that this calls for. */
static json_t *rotate(struct transaction *transaction, const json_t *edited,
                      const json_t *arguments)
{
    const char *actor = json_text(arguments, "actor");
    json_t *users = pipelines_using(transaction, json_text(edited, "id"));
    AUTO_FREE char *detail = xasprintf("changed: credential %s", json_text(edited, "id"));
    AUTO_JSON json_t *befores = json_array();
    AUTO_JSON json_t *checks = json_object();
    json_t *each;
    size_t i;

    json_array_foreach (users, i, each)
        json_array_append(befores, configs_of(transaction, each));
    credentials_save(transaction, edited);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s changed by %s",
                       json_text(edited, "id"), actor);
    json_array_foreach (users, i, each) {
        const json_t *before = json_array_get(befores, i),
                     *document = pipelines_document(transaction, each);
        json_t *after = configs_fill(transaction, document);

        /* A pipeline may itself name the place to which the new secret would go. */
        if (!after || !vet_places(transaction, before, document, after, arguments) ||
            !pipeline_validate_edit(after, after, &transaction->error)) {
            error_prefix(&transaction->error, "pipeline \"%s\"", json_text(each, "id"));
            break;
        }
        configs_replace(transaction, each, before, after);
        add_checks(transaction, checks, each, after, json_text(edited, "id"));
        lifecycle_request(transaction, each, ON_EDIT, actor, detail);
        if (transaction_failed(transaction))
            break;
    }
    return values_of(checks);
}

/* Gives the credential the whole document `edited`. Sending what it has changes nothing, and is
 * checked only in a `rotation`. */
static json_t *replace(struct transaction *transaction, const json_t *stored, json_t *edited,
                       json_t *arguments, bool rotation)
{
    struct error *error = &transaction->error;
    const char *type = json_text(stored, "type");

    if (!text_equal(json_text(edited, "type"), type)) {
        error_invalid(error, "type", "is \"%s\", and cannot be changed", type);
        return NULL;
    }
    if (!body_take_id(edited, json_text(stored, "id"), error) ||
        !take_in(edited, stored, arguments, error))
        return NULL;

    json_t *checks = NULL;

    if (!json_equal(edited, stored))
        checks = rotate(transaction, edited, arguments);
    else if (rotation)
        checks = confirm(transaction, json_text(stored, "id"));
    return change_propose(transaction, arguments, credential_get(transaction, arguments), checks);
}

static json_t *document_to_change(struct transaction *transaction, const json_t *arguments)
{
    const json_t *row = credential_to_change(transaction, arguments);

    return row ? credentials_document(transaction, row) : NULL;
}

static json_t *credential_put(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id");
    json_t *edited = body_document(transaction, arguments), *stored = NULL, *result = NULL;

    credentials_lock(transaction);
    if (credentials_find(transaction, id) || json_object_get(arguments, "if_match")) {
        if ((stored = document_to_change(transaction, arguments)))
            result = replace(transaction, stored, edited, arguments, false);
    } else if (body_take_id(edited, id, &transaction->error)) {
        result =
            change_propose(transaction, arguments, create(transaction, edited, arguments), NULL);
    }
    return result ? change_describe(result, stored, edited) : NULL;
}

static json_t *credential_patch(struct transaction *transaction, json_t *arguments)
{
    const json_t *stored = document_to_change(transaction, arguments);

    if (!stored)
        return NULL;

    const char *type = json_text(stored, "type");
    json_t *edited = body_document(transaction, arguments), *keys = json_object_get(edited, type);

    if (json_is_object(keys)) {
        json_t *merged = json_deep_copy(json_object_get(stored, type));

        body_merge(merged, keys);
        json_object_set_new(edited, type, merged);
    }
    json_object_update_missing_new(edited, json_deep_copy(stored));
    return replace(transaction, stored, edited, arguments, true);
}

static json_t *credential_delete(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id");
    long long users = json_int_or(credential_to_change(transaction, arguments), "used_by", 0);

    if (users) {
        error_set(&transaction->error, ERROR_CONFLICT, "in_use",
                  "the credential \"%s\" is in use by %lld pipeline%s", id, users,
                  users == 1 ? "" : "s");
        error_hint(&transaction->error, "to see which, run: syncctl pipeline list --credential %s",
                   id);
    }
    credentials_remove(transaction, id);
    transaction_notice(transaction, LOG_INFO, NULL, "credential %s deleted by %s", id,
                       json_text(arguments, "actor"));
    return json_pack("{ss sb}", "id", id, "deleted", true);
}

static const struct parameter named_page[] = {LIMIT, AFTER_NAME, {0}};
static const struct parameter checked[] = {SKIP_CHECK, {0}};
static const struct parameter rehearsable[] = {SKIP_CHECK, DRY_RUN, {0}};

const struct route credential_routes[] = {
    {"GET", "/credentials", "List credentials", handle_plainly, credential_list, named_page,
     ROLE_READ, .answer = "CredentialList"},
    {"POST", "/credentials", "Create a credential", handle_plainly, credential_create,
     .role = ROLE_ADMIN, .body = "CredentialInput", .answer = "Credential", .status = 201},
    {"GET", "/credentials/{id}", "Get a credential", handle_plainly, credential_get,
     .role = ROLE_READ, .answer = "Credential", .versioned = true},
    {"PUT", "/credentials/{id}", "Create or replace a credential", handle_change, credential_put,
     rehearsable, ROLE_ADMIN, .body = "CredentialInput", .answer = "Credential"},
    {"PATCH", "/credentials/{id}", "Change a credential's keys", handle_change, credential_patch,
     checked, ROLE_ADMIN, .body = "Changes", .answer = "Credential"},
    {"DELETE", "/credentials/{id}", "Delete a credential that no pipeline uses", handle_plainly,
     credential_delete, .role = ROLE_ADMIN, .answer = "Deletion"},
    {0},
};
