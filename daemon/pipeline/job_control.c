#include "pipeline/job_control.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/runnable.h"
#include "store/jobs.h"
#include "store/states.h"
#include "workflows/commands.h"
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

static bool refuse_stream(const struct catalog *catalog, const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};

    for (size_t i = 0; i < catalog->count; i++)
        nearest_offer(&nearest, catalog->streams[i].name);
    error_invalid(error, "streams", "the pipeline has no stream \"%.80s\"", name);
    return nearest.best ? error_hint(error, "did you mean \"%s\"?", nearest.best) : false;
}

/* In the catalog's order, so that the same streams make the same request. */
static bool add_streams(json_t *streams, const struct catalog *catalog, const char *names,
                        struct error *error)
{
    AUTO_FREE char *copy = xstrdup(names);
    AUTO_JSON json_t *named = json_array();

    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        name = text_trim(name);
        if (!catalog_find(catalog, name))
            return refuse_stream(catalog, name, error);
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
    const struct destination *destination = is_valid ? resolve_destination(filled, error) : NULL;

    catalog_free(catalog);
    if (destination && request->compares && !destination->read_rows)
        return error_invalid(error, "destination",
                             "%s cannot be read back, and so cannot be verified",
                             destination->connector.type);
    return destination != NULL;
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
                  "the job %s is no verify or resync that is under way", id);
        error_hint(&transaction->error, "to stop its pipeline, run: syncctl pipeline pause %s",
                   state->pipeline.id);
        return NULL;
    }
    relist_cancel(state, job, caller->actor, "it was canceled");
    states_save(transaction, state);
    return job;
}

const struct job *job_retry(struct transaction *transaction, const char *id)
{
    struct pipeline_state *state;
    const struct job *job = load_open_job(transaction, id, &state);

    if (!state)
        return NULL;
    if (!job) {
        error_set(&transaction->error, ERROR_CONFLICT, "job_finished", "the job %s is over", id);
        error_hint(&transaction->error, "to try its pipeline again, run: syncctl pipeline start %s",
                   state->pipeline.id);
        return NULL;
    }
    workflow_retry(state);
    states_save(transaction, state);
    return job;
}
