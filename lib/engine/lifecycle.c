/* The operations that move no records: check, discover, setup, teardown and spec. */
#include "engine/operations.h"

#include "common/json.h"
#include "common/text.h"

static bool concerns(const struct operation_context *context, enum side side)
{
    return context->request->only != (side == SIDE_SOURCE ? RUN_DESTINATION_ONLY : RUN_SOURCE_ONLY);
}

static bool claims_are_free(const struct operation_context *context, struct error *error)
{
    struct destination_request request = operation_destination_request(context);

    return !context->destination->check_claims ||
           context->destination->check_claims(&request, error);
}

/* The source is asked for its account only if another pipeline has one of the streams for any. */
static bool check_claims(struct operation_context *context, struct error *error)
{
    if (claims_are_free(context, error))
        return true;
    return text_equal(error->code, "stream_owned") && operation_identify_once(context, error) &&
           claims_are_free(context, error);
}

static bool check_source(struct operation_context *context, struct error *error)
{
    const struct connector *connector = &context->source->connector;

    if (!context->source->check_access)
        return connector->check(connector, pipeline_config(context->pipeline, SIDE_SOURCE),
                                context->sink, error);
    if (!operation_identify(context, error))
        return false;

    struct source_request request = operation_source_request(context);

    return context->source->check_access(&request, error);
}

static bool check_destination(struct operation_context *context, struct error *error)
{
    const struct connector *connector = &context->destination->connector;

    return connector->check(connector, pipeline_config(context->pipeline, SIDE_DESTINATION),
                            context->sink, error) &&
           check_claims(context, error);
}

bool operation_check(struct operation_context *context, struct error *error)
{
    bool all_well = true;

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        struct error problem;

        if (!concerns(context, side))
            continue;

        bool well = (side == SIDE_SOURCE ? check_source : check_destination)(context, &problem);

        context->sink->send(context->sink->context, "connection_status",
                            json_pack("{ss ss ss*}", "side", side_name(side), "status",
                                      well ? "succeeded" : "failed", "message",
                                      well ? NULL : problem.message));
        if (!well && all_well)
            *error = problem;
        all_well &= well;
    }
    return all_well;
}

bool operation_discover(struct operation_context *context, struct error *error)
{
    json_t *catalog = context->source->discover(
        &context->source->connector, pipeline_config(context->pipeline, SIDE_SOURCE), error);

    if (catalog)
        context->sink->send(context->sink->context, "catalog", catalog);
    return catalog != NULL;
}

bool operation_setup(struct operation_context *context, struct error *error)
{
    if (!operation_identify(context, error))
        return false;

    /* The destination goes first, so that its refusal leaves nothing behind at the source. */
    if (concerns(context, SIDE_DESTINATION)) {
        struct destination_request request = operation_destination_request(context);

        if (!context->destination->setup(&request, error))
            return false;
    }
    if (concerns(context, SIDE_SOURCE) &&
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
    /* A pinned pipeline can be torn down after its key has been revoked. */
    if (!operation_identify_once(context, error))
        return false;
    if (concerns(context, SIDE_SOURCE) && context->source->teardown) {
        struct source_request source = operation_source_request(context);

        if (!context->source->teardown(&source, error))
            return false;
    }
    if (!concerns(context, SIDE_DESTINATION))
        return true;

    struct destination_request destination = operation_destination_request(context);

    return context->destination->teardown(&destination, error);
}

bool operation_spec(struct operation_context *context, struct error *error)
{
    struct engagement engagement = {
        .side = concerns(context, SIDE_SOURCE) ? SIDE_SOURCE : SIDE_DESTINATION,
        .sink = context->sink,
        .queue = context->queue,
    };
    json_t *type;
    size_t i;

    json_array_foreach (context->request->types, i, type) {
        const struct connector *connector = connector_engage(
            resolve_connector(engagement.side, json_string_value(type), error), engagement, error);

        if (connector)
            context->sink->send(
                context->sink->context, "spec",
                json_pack("{sO so*}", "type", type, "config", connector_config_schema(connector)));
        connector_dismiss(connector);
    }
    return true;
}
