/* The setup and teardown operations. */
#include "engine/operations.h"

#include "common/json.h"

bool operation_setup(struct operation_context *context, struct error *error)
{
    if (!operation_identify(context, error))
        return false;

    /* The destination goes first, so that its refusal leaves nothing behind at the source. */
    if (operation_includes_side(context, SIDE_DESTINATION)) {
        struct destination_request request = operation_destination_request(context);

        while (!context->destination->setup(&request, error))
            if (!operation_amend_request(context, &request, error))
                return false;
    }
    if (operation_includes_side(context, SIDE_SOURCE) &&
        !operation_revise_config(context, context->source->setup, error))
        return false;

    json_t *config = pipeline_config(context->pipeline, SIDE_SOURCE);

    if (config && !json_equal(config, pipeline_config(context->request->pipeline, SIDE_SOURCE)))
        context->sink->send(
            context->sink->context, "control",
            json_pack("{ss sO}", "control_type", "source_config", "source_config", config));
    return true;
}

bool operation_teardown(struct operation_context *context, struct error *error)
{
    /* Skip `identify` if the account is pinned, so that teardown works with a revoked key. */
    if (!operation_identify_once(context, error))
        return false;
    if (operation_includes_side(context, SIDE_SOURCE) && context->source->teardown) {
        struct source_request source = operation_source_request(context);

        if (!context->source->teardown(&source, error))
            return false;
    }
    if (!operation_includes_side(context, SIDE_DESTINATION))
        return true;

    struct destination_request destination = operation_destination_request(context);

    return context->destination->teardown(&destination, error);
}
