#include "pipeline/refresh.h"

#include "common/json.h"
#include "common/mapping.h"
#include "engine/resolve.h"
#include "engine/schema.h"
#include "pipeline/document.h"
#include "pipeline/relist_rules.h"
#include "pipeline/runnable.h"
#include "store/refreshes.h"
#include "store/states.h"
#include "workflows/commands.h"

/* Milliseconds. A pipeline that tries again this soon after a transient error is waited for. */
enum { SHORT_BACKOFF = 2500 };

struct refresh_body {
    const json_t *objects;
};

struct named_object {
    const char *stream, *id;
};

static const struct mapping body_keys[] = {MAP(refresh_body, objects), {0}};
static const struct mapping object_keys[] = {MAP(named_object, stream), MAP(named_object, id), {0}};

static json_t *body_schema(void)
{
    AUTO_JSON json_t *text =
        json_pack("{ss si si}", "type", "string", "minLength", 1, "maxLength", 255);
    json_t *object = json_pack("{ss s[ss] sb s{sO sO sO}}", "type", "object", "required", "stream",
                               "id", "additionalProperties", false, "properties", "stream", text,
                               "id", text, "account_id", text);

    return json_pack("{ss s[s] sb s{s{ss si si so} s{ss}}}", "type", "object", "required",
                     "objects", "additionalProperties", false, "properties", "objects", "type",
                     "array", "minItems", 1, "maxItems", MOST_REFRESHED_OBJECTS, "items", object,
                     "references", "type", "boolean");
}

static bool check_object(const struct source *source, const json_t *filled,
                         const struct catalog *catalog, json_t *object, size_t place,
                         struct error *error)
{
    struct named_object named;

    mapping_parse(object_keys, object, &named, NULL);

    const char *stream = relist_find_stream(catalog, named.stream, "stream", error);

    if (stream &&
        source->check_refresh(pipeline_config(filled, SIDE_SOURCE), stream, named.id, error)) {
        json_object_set_new(object, "stream", json_string(stream));
        return true;
    }

    AUTO_FREE char *field = xasprintf("objects[%zu].%s", place, error->field);

    text_copy(error->field, sizeof error->field, field);
    return error_prefix(error, "objects[%zu]", place);
}

static bool check_objects(const json_t *filled, const json_t *objects, struct error *error)
{
    const struct source *source = resolve_source(filled, error);
    const struct destination *destination = source ? resolve_destination(filled, error) : NULL;

    if (!destination)
        return false;
    if (!source->check_refresh)
        return error_invalid(error, "source.type", "\"%s\" cannot refresh an object",
                             document_type(document_side(filled, SIDE_SOURCE)));
    /* Without stamps, a deleted object cannot be told from an unknown one. */
    if (!destination->read_stamps)
        return error_invalid(error, "destination.type", "\"%s\" cannot confirm a refresh",
                             document_type(document_side(filled, SIDE_DESTINATION)));

    struct catalog *catalog = resolve_catalog(filled, error);
    bool is_valid = catalog;

    for (size_t i = 0; is_valid && i < json_array_size(objects); i++)
        is_valid = check_object(source, filled, catalog, json_array_get(objects, i), i, error);
    catalog_free(catalog);
    return is_valid;
}

static bool is_held_up(const struct pipeline *pipeline, const struct job *job, int64_t now)
{
    return (job->kind == &sync_job || job->kind == &setup_job) && job->state == JOB_QUEUED &&
           job->failures && job->last_error &&
           (pipeline->status == STATUS_ERROR || job->run_at > now + SHORT_BACKOFF);
}

static bool fail_as_failing(const struct pipeline *pipeline, const struct error *cause,
                            struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "pipeline_failing", "the pipeline \"%s\" is failing: %s",
              pipeline->id, cause ? cause->message : "see its status");
    return error_hint(error, "%s", cause ? cause->hint : "");
}

bool refresh_can_run(struct transaction *transaction, const char *pipeline_id, struct error *error)
{
    const struct pipeline *pipeline = pipelines_find(transaction, pipeline_id);

    if (!pipeline || pipeline->desired_status == DESIRED_DELETED)
        return error_set(error, ERROR_CONFLICT, "being_deleted",
                         "the pipeline \"%s\" is being deleted", pipeline_id);
    if (pipeline->desired_status == DESIRED_PAUSED) {
        error_set(error, ERROR_CONFLICT, "paused",
                  "the pipeline \"%s\" is paused, and a refresh needs it to run", pipeline_id);
        return error_hint(error, "run: syncctl pipeline start %s", pipeline_id);
    }
    if (pipeline->phase == PHASE_DISPLACED)
        return fail_as_failing(pipeline, pipeline->last_error, error);

    struct jobs open =
        pipeline->failing_since ? jobs_unfinished(transaction, pipeline_id) : (struct jobs){0};

    for (const struct job *job = open.items; job < open.items + open.count; job++)
        if (is_held_up(pipeline, job, transaction->now))
            return fail_as_failing(pipeline, job->last_error, error);
    return true;
}

int64_t refresh_request(struct transaction *transaction, const char *pipeline_id,
                        const json_t *body, double seconds)
{
    struct pipeline_state *state = states_require(transaction, pipeline_id);
    const json_t *filled = state ? runnable_stored(transaction, &state->pipeline) : NULL;
    AUTO_JSON json_t *schema = body_schema();
    AUTO_JSON json_t *tidied = json_deep_copy(body); /* it gets the streams' own names */
    struct refresh_body parsed;
    struct error error;

    if (!filled)
        return 0;
    mapping_parse(body_keys, tidied, &parsed, NULL);
    if (!schema_check(schema, body, "", &error) || !check_objects(filled, parsed.objects, &error) ||
        !refresh_can_run(transaction, pipeline_id, &error)) {
        if (!transaction_failed(transaction))
            transaction->error = error;
        return 0;
    }
    int64_t id = refreshes_add(transaction, &state->pipeline, tidied, seconds);

    if (!id && !transaction_failed(transaction)) {
        error_set(&transaction->error, ERROR_CONFLICT, "too_many_refreshes",
                  "%d refreshes of the pipeline \"%s\" are waiting already",
                  MOST_UNANSWERED_REFRESHES, pipeline_id);
        error_hint(&transaction->error, "try again in a moment");
    }
    workflow_wake(state);
    states_save(transaction, state);
    return id;
}
