/* Creating and changing pipelines. */
#include "api/routes.h"

#include "api/change.h"
#include "common/json.h"
#include "pipeline/credential.h"
#include "pipeline/edit.h"
#include "pipeline/render.h"

static json_t *create_pipeline(struct transaction *transaction, const struct call *call,
                               struct proposal *proposal)
{
    struct caller caller = caller_of(call);

    return render_pipeline(transaction, edit_create(transaction, &caller, call->body, proposal));
}

/* The id is chosen here, so that every attempt at the change is of the same pipeline. */
static void handle_create(struct call *call)
{
    if (!json_object_get(call->body, "id"))
        json_object_set_new(call->body, "id",
                            json_sprintf("pipe_%08x%08x", arc4random(), arc4random()));
    handle_change(call);
}

/* A dry run may be told of the credentials that will be stored before the real change. */
static bool assume_credentials(struct transaction *transaction, const struct call *call,
                               const struct caller *caller)
{
    const json_t *assumed = json_object_get(call->body, "assume_credentials");

    if ((assumed || caller->assumed_credentials) && !json_flag_or(call->query, "dry_run", false))
        return error_invalid(&transaction->error, "assume_credentials", "needs dry_run=true");
    if (assumed && (!json_is_array(assumed) || json_array_size(assumed) > 2))
        return error_invalid(&transaction->error, "assume_credentials",
                             "must be a list of at most two credentials");
    for (size_t i = 0; i < json_array_size(assumed); i++)
        if (!credential_assume(transaction, caller, json_array_get(assumed, i)))
            return false;
    return true;
}

static json_t *put_pipeline(struct transaction *transaction, const struct call *call,
                            struct proposal *proposal)
{
    struct caller caller = caller_of(call);
    json_t *body = transaction_own(transaction, json_copy(call->body));

    json_object_del(body, "assume_credentials");
    if (!assume_credentials(transaction, call, &caller))
        return NULL;
    return render_pipeline(transaction, edit_put(transaction, &caller, call->id, body, proposal));
}

static json_t *patch_pipeline(struct transaction *transaction, const struct call *call,
                              struct proposal *proposal)
{
    struct caller caller = caller_of(call);

    return render_pipeline(transaction,
                           edit_patch(transaction, &caller, call->id, call->body, proposal));
}

static const struct parameter checked[] = {SKIP_CHECK, {0}};

static const struct parameter put_options[] = {
    SKIP_CHECK,
    DRY_RUN,
    {"assume_credentials", PARAMETER_TEXT,
     .summary = "For a dry run: credentials that are about to exist, separated by commas"},
    {0},
};

const struct route edit_routes[] = {
    {"POST", "/pipelines", "Create a pipeline", handle_create, ACTION(.change = create_pipeline),
     checked, ROLE_ADMIN, .body = "PipelineInput", .answer = "Pipeline", .status = 201,
     .scoping = SCOPING_BODY},
    {"PUT", "/pipelines/{id}", "Create or replace a pipeline", CHANGE(put_pipeline), put_options,
     ROLE_ADMIN, .body = "PipelineInput", .answer = "Pipeline", .scoping = SCOPING_PIPELINE},
    {"PATCH", "/pipelines/{id}", "Replace the top-level keys given; null removes one",
     CHANGE(patch_pipeline), checked, ROLE_ADMIN, .body = "Changes", .answer = "Pipeline",
     .scoping = SCOPING_PIPELINE},
    {0},
};
