#include "pipeline/runnable.h"

#include "engine/secrets.h"
#include "engine/tidy.h"
#include "pipeline/config.h"
#include "pipeline/document.h"
#include "pipeline/scope.h"
#include "pipeline/validate.h"
#include "store/pipelines.h"

json_t *runnable_stored(struct transaction *transaction, const struct pipeline *pipeline)
{
    return validate_not_deleted(transaction, pipeline) ? pipeline_filled(transaction, pipeline)
                                                       : NULL;
}

json_t *runnable_draft(struct transaction *transaction, const struct caller *caller,
                       const struct pipeline *pipeline, const json_t *body)
{
    if (!caller_check_generation(transaction, caller, pipeline))
        return NULL;

    const json_t *stored = pipelines_document(transaction, pipeline);
    json_t *edited = document_of_body(body, &transaction->arena);

    if (!stored || !validate_complete_edit(transaction, pipeline, stored, edited))
        return NULL;
    return validate_document(transaction, caller, config_fill(transaction, stored), edited);
}

static bool writes(enum operation operation)
{
    return operation != OPERATION_CHECK && operation != OPERATION_DISCOVER &&
           operation != OPERATION_READ;
}

json_t *runnable_stateless(struct transaction *transaction, const struct caller *caller,
                           json_t *document, enum operation operation)
{
    tidy_document(document);

    struct error *error = &transaction->error;
    const char *id = document_id(document);
    bool is_in_scope = operation == OPERATION_DISCOVER
                           ? scope_check_sides(transaction, NULL, document)
                           : scope_check_pipeline(transaction, NULL, document);
    json_t *filled = is_in_scope && secrets_restore(document, NULL, error)
                         ? config_fill(transaction, document)
                         : NULL;

    if (!filled)
        return NULL;

    AUTO_MISTAKES struct mistakes mistakes = {0};
    struct pipeline_basis basis = {0};

    validate_find_refused_addresses(transaction, caller, document, filled, &basis, &mistakes);
    if (operation != OPERATION_DISCOVER)
        pipeline_find_mistakes(filled, &basis, &mistakes);
    else if (!mistakes_count(&mistakes) && !pipeline_validate_side(filled, SIDE_SOURCE, error))
        return NULL;
    if (!caller_accept(transaction, caller, &mistakes))
        return NULL;
    if (id && writes(operation) && pipelines_find(transaction, id)) {
        error_set(error, ERROR_CONFLICT, "pipeline_is_stored",
                  "the pipeline \"%s\" is stored in the daemon, so a stateless run cannot write "
                  "under its id",
                  id);
        error_hint(error, "use the routes under /pipelines/%s", id);
        return NULL;
    }
    /* No stored pipeline has such an id, so neither can take or give up the other's streams. */
    document_set_id(filled, arena_printf(&transaction->arena, "caller:%s", id ? id : "default"));
    return filled;
}
