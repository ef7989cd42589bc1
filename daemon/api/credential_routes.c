/* Credentials: secrets that pipelines share by name. */
#include "api/routes.h"

#include "api/change.h"
#include "pipeline/credential.h"
#include "pipeline/render.h"

static json_t *list_credentials(struct transaction *transaction, const struct call *call)
{
    struct credentials found = credentials_list(transaction, page_of(call));
    json_t *data = json_array();

    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(data, render_credential(transaction, &found.items[i]));
    return page_answer(call, data);
}

static json_t *get_credential(struct transaction *transaction, const struct call *call)
{
    return render_credential(transaction, credential_require(transaction, call->id));
}

static json_t *create_credential(struct transaction *transaction, const struct call *call)
{
    struct caller caller = caller_of(call);

    return render_credential(transaction, credential_create(transaction, &caller, call->body));
}

static json_t *put_credential(struct transaction *transaction, const struct call *call,
                              struct proposal *proposal)
{
    struct caller caller = caller_of(call);

    return render_credential(transaction,
                             credential_put(transaction, &caller, call->id, call->body, proposal));
}

static json_t *patch_credential(struct transaction *transaction, const struct call *call,
                                struct proposal *proposal)
{
    struct caller caller = caller_of(call);

    return render_credential(
        transaction, credential_patch(transaction, &caller, call->id, call->body, proposal));
}

static json_t *delete_credential(struct transaction *transaction, const struct call *call)
{
    struct caller caller = caller_of(call);

    credential_delete(transaction, &caller, call->id);
    return json_pack("{ss sb}", "id", call->id, "deleted", true);
}

static const struct parameter named_page[] = {LIMIT, AFTER_NAME, {0}};
static const struct parameter checked[] = {SKIP_CHECK, {0}};
static const struct parameter put_options[] = {SKIP_CHECK, DRY_RUN, {0}};

#define ROTATION(function) handle_change, ACTION(.change = (function), .is_bulk = true)

const struct route credential_routes[] = {
    {"GET", "/credentials", "List credentials", TRANSACT(list_credentials), named_page, ROLE_READ,
     .answer = "CredentialList", .scoping = SCOPING_FILTERED},
    {"POST", "/credentials", "Create a credential", TRANSACT(create_credential), .role = ROLE_ADMIN,
     .body = "CredentialInput", .answer = "Credential", .status = 201, .scoping = SCOPING_BODY},
    {"GET", "/credentials/{id}", "Get a credential", TRANSACT(get_credential), .role = ROLE_READ,
     .answer = "Credential", .versioned = true, .scoping = SCOPING_CREDENTIAL},
    {"PUT", "/credentials/{id}", "Create or replace a credential", ROTATION(put_credential),
     put_options, ROLE_ADMIN, .body = "CredentialInput", .answer = "Credential",
     .scoping = SCOPING_CREDENTIAL},
    {"PATCH", "/credentials/{id}", "Change the keys given, and wake its pipelines",
     ROTATION(patch_credential), checked, ROLE_ADMIN, .body = "Changes", .answer = "Credential",
     .scoping = SCOPING_CREDENTIAL},
    {"DELETE", "/credentials/{id}", "Delete a credential that no pipeline uses",
     TRANSACT(delete_credential), .role = ROLE_ADMIN, .answer = "Deletion",
     .scoping = SCOPING_CREDENTIAL},
    {0},
};
