#include "engine/operations.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/wire.h"

static const char *pipeline_id(const struct operation_context *context)
{
    return json_text_or(context->pipeline, "id", "default");
}

static const char *pinned_account(const struct operation_context *context)
{
    const struct source *source = context->source;

    if (!source || !source->account_key)
        return NULL;
    return json_text(pipeline_config(context->pipeline, SIDE_SOURCE), source->account_key);
}

const char *operation_account_id(const struct operation_context *context)
{
    const char *account_id = pinned_account(context);

    return account_id ? account_id : "";
}

bool operation_includes_side(const struct operation_context *context, enum side side)
{
    return context->request->only != (side == SIDE_SOURCE ? RUN_DESTINATION_ONLY : RUN_SOURCE_ONLY);
}

static json_t *sample_destination(const struct source_request *source, const char *account_id,
                                  struct error *error)
{
    struct operation_context context = *source->context;
    const char *type = json_text(json_object_get(context.pipeline, "destination"), "type");

    /* An operation on the source alone has no destination, and must start no program for one. */
    if (!context.destination)
        context.destination = (const struct destination *)resolve_builtin(SIDE_DESTINATION, type);
    if (!context.destination || !context.destination->sample)
        return json_pack("{so}", "checkpoint", checkpoint_from_state(context.request->state));

    struct destination_request request = operation_destination_request(&context);

    request.owner.account_id = account_id;
    return context.destination->sample(&request, error);
}

struct source_request operation_source_request(const struct operation_context *context)
{
    return (struct source_request){
        .self = &context->source->connector,
        .config = pipeline_config(context->pipeline, SIDE_SOURCE),
        .catalog = context->catalog,
        .pipeline_id = pipeline_id(context),
        .shares_tables = !json_text(context->pipeline, "id"),
        .options = context->request,
        .limiter = context->limiter,
        .sink = context->sink,
        .queue = context->queue,
        .sample = sample_destination,
        .context = context,
    };
}

struct destination_request operation_destination_request(const struct operation_context *context)
{
    const json_t *source_config = pipeline_config(context->pipeline, SIDE_SOURCE);
    const struct source *source = context->source;

    return (struct destination_request){
        .self = &context->destination->connector,
        .config = pipeline_config(context->pipeline, SIDE_DESTINATION),
        .catalog = context->catalog,
        .owner = {.pipeline_id = pipeline_id(context),
                  .account_id = operation_account_id(context),
                  .epoch = context->request->epoch,
                  .joins = context->request->joins,
                  .mode = source && source->mode ? source->mode(source_config) : NULL,
                  .is_unnamed = !json_text(context->pipeline, "id"),
                  .store_id = context->request->store_id,
                  .yields = context->request->yields},
        .inherited = source && !context->request->catalog ? context->inherited : NULL,
        .personal = resolve_personal_table(),
        .sink = context->sink,
        .queue = context->queue,
        .lease = context->request->lease,
        .short_waits = context->request->short_waits,
        .tells_commits = context->request->tells_commits,
        .alter_tables = context->request->alter_tables,
        .drop_data = context->request->drop_data,
        .lane = context->lane,
        .spared_id = context->request->spared_id,
    };
}

static bool inherit_streams(struct operation_context *context, struct destination_request *request,
                            struct error *error)
{
    struct catalog *wider =
        source_catalog(context->source, context->pipeline, context->inherited, error);

    if (!wider)
        return false;
    catalog_free(context->catalog);
    request->catalog = context->catalog = wider;
    return true;
}

bool operation_amend_request(struct operation_context *context, struct destination_request *request,
                             struct error *error)
{
    if (request->inherited && text_equal(error->code, "streams_inherited"))
        return inherit_streams(context, request, error);
    if (!text_equal(error->code, "copy_unproved") || request->owns_unmarked_rows ||
        !context->source || !context->source->prove_copy)
        return false;

    struct source_request source = operation_source_request(context);

    request->owns_unmarked_rows = context->source->prove_copy(&source, error);
    return request->owns_unmarked_rows;
}

bool operation_revise_config(struct operation_context *context, config_step *step,
                             struct error *error)
{
    struct source_request request = operation_source_request(context);
    json_t *config = step ? step(&request, error) : NULL;

    if (config)
        json_object_set_new(json_object_get(context->pipeline, "source"),
                            context->source->connector.type, config);
    return config || !step;
}

bool operation_identify(struct operation_context *context, struct error *error)
{
    return !context->source || operation_revise_config(context, context->source->identify, error);
}

bool operation_identify_once(struct operation_context *context, struct error *error)
{
    return pinned_account(context) || operation_identify(context, error);
}

bool operation_has_addition(const struct operation_context *context, const char *addition)
{
    return wire_has_addition(context->request->catalog, addition);
}
