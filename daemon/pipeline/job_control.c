#include "pipeline/job_control.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/erasure.h"
#include "engine/resolve.h"
#include "engine/schema.h"
#include "pipeline/relist_rules.h"
#include "pipeline/runnable.h"
#include "store/jobs.h"
#include "store/states.h"
#include "workflows/commands.h"
#include "workflows/kinds/erase.h"
#include "workflows/kinds/relist.h"

#include <string.h>

const struct job *job_require(struct transaction *transaction, const char *id)
{
    char *end;
    int64_t number = strtoll(id, &end, 10);
    const struct job *job = *end ? NULL : jobs_find(transaction, number);

    transaction_require(transaction, job != NULL, "job", id);
    return job;
}

/* In the catalog's order, so that the same streams make the same request. */
static bool add_streams(json_t *streams, const struct catalog *catalog, const char *names,
                        struct error *error)
{
    AUTO_FREE char *copy = xstrdup(names);
    AUTO_JSON json_t *named = json_array();

    for (char *rest = copy, *typed; (typed = strsep(&rest, ","));) {
        const char *name = relist_find_stream(catalog, text_trim(typed), "streams", error);

        if (!name)
            return false;
        json_array_append_new(named, json_string(name));
    }
    for (size_t i = 0; i < catalog->count; i++)
        if (json_contains_text(named, catalog->streams[i].name))
            json_array_append_new(streams, json_string(catalog->streams[i].name));
    return true;
}

static bool complete_relist(struct relist_request *request, const json_t *filled,
                            const char *stream_names, struct error *error)
{
    struct catalog *catalog = resolve_catalog(filled, error);
    bool is_valid = catalog && add_streams(request->streams, catalog, stream_names, error);

    catalog_free(catalog);
    return is_valid && relist_check_destination(filled, request, "destination", error);
}

const struct job *job_request_relist(struct transaction *transaction, const struct caller *caller,
                                     const char *pipeline_id, const char *stream_names,
                                     struct relist_request request)
{
    struct pipeline_state *state = states_require(transaction, pipeline_id);
    const json_t *filled = state ? runnable_stored(transaction, &state->pipeline) : NULL;

    request.streams = stream_names ? transaction_own(transaction, json_array()) : NULL;
    if (!filled || !complete_relist(&request, filled, stream_names, &transaction->error))
        return NULL;

    const struct job *job = relist_add(state, &request, caller->actor, &transaction->error);

    states_save(transaction, state);
    return job;
}

const struct job *job_request_erase(struct transaction *transaction, const struct caller *caller,
                                    const char *pipeline_id, const json_t *body)
{
    struct error *error = &transaction->error;
    struct pipeline_state *state = states_require(transaction, pipeline_id);
    const json_t *filled = state ? runnable_stored(transaction, &state->pipeline) : NULL;
    const struct source *source = filled ? resolve_source(filled, error) : NULL;
    const struct destination *destination = source ? resolve_destination(filled, error) : NULL;
    AUTO_JSON json_t *schema =
        json_pack("{s{s{}} sb}", "properties", "customer", "additionalProperties", false);

    if (!destination || !schema_check(schema, body, "", error) ||
        !erasure_check(source, destination, erase_customer_in(body), error))
        return NULL;

    const struct job *job = workflow_erase(state, erase_customer_in(body), caller->actor);

    states_save(transaction, state);
    return job;
}

/* Loads the state of the job's pipeline. Returns the job within it, or NULL if the job is over. */
static struct job *load_open_job(struct transaction *transaction, const char *id,
                                 struct pipeline_state **state)
{
    const struct job *found = job_require(transaction, id);
    struct job *job = NULL;

    *state = found ? states_require(transaction, found->pipeline_id) : NULL;
    if (*state)
        TAILQ_FOREACH (job, &(*state)->jobs, link)
            if (job->id == found->id)
                break;
    return job;
}

const struct job *job_cancel(struct transaction *transaction, const struct caller *caller,
                             const char *id)
{
    struct pipeline_state *state;
    struct job *job = load_open_job(transaction, id, &state);

    if (!state)
        return NULL;
    if (!job || !job->kind || job->kind->workflow != &relist_workflow) {
        error_set(&transaction->error, ERROR_CONFLICT, "not_cancelable",
                  "the job %s is not a verify or a resync that is under way", id);
        error_hint(&transaction->error, "to stop its pipeline, run: syncctl pipeline pause %s",
                   state->pipeline.id);
        return NULL;
    }
    workflow_cancel_relist(state, job, caller->actor);
    states_save(transaction, state);
    return job;
}

const struct job *job_retry(struct transaction *transaction, const char *id)
{
    struct pipeline_state *state;
    struct job *job = load_open_job(transaction, id, &state);

    if (!state)
        return NULL;
    if (!job) {
        error_set(&transaction->error, ERROR_CONFLICT, "job_finished", "the job %s is over", id);
        error_hint(&transaction->error, "to try its pipeline again, run: syncctl pipeline start %s",
                   state->pipeline.id);
        return NULL;
    }
    workflow_retry_job(state, job);
    states_save(transaction, state);
    return job;
}
