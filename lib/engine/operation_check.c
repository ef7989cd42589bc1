/* The operations that change nothing: check, diagnose, discover and spec. */
#include "engine/operations.h"

#include "common/json.h"
#include "common/text.h"

static bool claims_are_free(const struct operation_context *context, struct error *error)
{
    struct destination_request request = operation_destination_request(context);

    return !context->destination->check_claims ||
           context->destination->check_claims(&request, error);
}

/* Asks the source for its account only if another pipeline has claimed one of the streams. */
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

        if (!operation_includes_side(context, side))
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

bool operation_diagnose(struct operation_context *context, struct error *error)
{
    struct source_request request = operation_source_request(context);

    if (context->source->diagnose)
        return context->source->diagnose(&request, error);
    error_invalid(error, "source.type", "this source has nothing for syncd doctor to try");
    return error_hint(error, "use syncd check");
}

bool operation_discover(struct operation_context *context, struct error *error)
{
    json_t *catalog = context->source->discover(
        &context->source->connector, pipeline_config(context->pipeline, SIDE_SOURCE), error);

    if (catalog)
        context->sink->send(context->sink->context, "catalog", catalog);
    return catalog != NULL;
}

bool operation_spec(struct operation_context *context, struct error *error)
{
    struct program_request request = {
        .side = operation_includes_side(context, SIDE_SOURCE) ? SIDE_SOURCE : SIDE_DESTINATION,
        .sink = context->sink,
        .queue = context->queue,
    };
    json_t *type;
    size_t i;

    json_array_foreach (context->request->types, i, type) {
        const struct connector *connector = connector_load(
            resolve_connector(request.side, json_string_value(type), error), request, error);

        if (connector)
            context->sink->send(
                context->sink->context, "spec",
                json_pack("{sO so*}", "type", type, "config", connector_config_schema(connector)));
        connector_unload(connector);
    }
    return true;
}
