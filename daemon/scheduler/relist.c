#include "scheduler/relist.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/job_result.h"
#include "scheduler/copy_status.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/pipelines.h"
#include "workflows/relist_workflow.h"

static json_t *open_job(struct transaction *transaction, const json_t *pipeline)
{
    return jobs_open_relist(transaction, json_text(pipeline, "id"));
}

/* With its time, so that a destination that outlives the store takes it for no earlier job. */
static json_t *engine_id(const json_t *job)
{
    return json_sprintf("%lld-%lld", (long long)json_int_or(job, "id", 0),
                        (long long)json_int_or(job, "created_at", 0));
}

static enum relist_state state_of(const json_t *job)
{
    return workflow_state_named(&relist_workflow, json_text(job, "state"));
}

static void move(struct transaction *transaction, const json_t *pipeline, json_t *job,
                 enum relist_trigger trigger, const char *actor)
{
    const struct transition *transition = workflow_find(&relist_workflow, state_of(job), trigger);

    if (!transition)
        return;

    const char *cause = json_string_value(json_at(job, "last_error.message"));
    AUTO_FREE char *name =
        xasprintf("%s_%s", json_text(job, "kind"), relist_workflow.trigger_names[trigger]);
    AUTO_FREE char *detail = xasprintf("job %lld%s%s", (long long)json_int_or(job, "id", 0),
                                       cause ? ": " : "", cause ? cause : "");
    AUTO_FREE char *line = xasprintf("%s: %s", name, detail);

    json_object_set_new(job, "state", json_string(relist_workflow.state_names[transition->to]));
    if (workflow_ends_in(&relist_workflow, transition->to))
        json_object_set_new(job, "finished_at", json_integer(transaction->now));
    jobs_save_relist(transaction, job);
    journal_add_log(transaction, json_text(pipeline, "id"), LOG_INFO, line);
    journal_add_history(transaction, pipeline, json_text(pipeline, "status"), name, actor, detail);
}

/* A run learns its job only as it begins. */
static void restart_sync(struct transaction *transaction, const char *id)
{
    if (text_equal(json_text(jobs_current(transaction, id), "kind"), "sync"))
        jobs_interrupt(transaction, id, false);
}

json_t *relist_request(struct transaction *transaction, const json_t *pipeline, const char *kind,
                       json_t *request, const char *actor)
{
    const char *id = json_text(pipeline, "id");
    json_t *job = open_job(transaction, pipeline);

    if (job && json_equal(json_object_get(job, "request"), request))
        return job;
    if (job) {
        error_set(&transaction->error, ERROR_CONFLICT, "job_under_way",
                  "a different %s of the pipeline \"%s\" is under way", json_text(job, "kind"), id);
        error_hint(&transaction->error, "wait for it, or run: syncctl job cancel %lld",
                   (long long)json_int_or(job, "id", 0));
        return NULL;
    }
    if (text_equal(json_text(pipeline, "desired_status"), "paused")) {
        error_set(&transaction->error, ERROR_CONFLICT, "paused",
                  "the pipeline \"%s\" is paused, and a %s needs it to run", id, kind);
        error_hint(&transaction->error, "run: syncctl pipeline start %s", id);
        return NULL;
    }
    job = jobs_add_relist(transaction, id, kind, request);
    move(transaction, pipeline, job, RELIST_ON_REQUEST, actor);
    restart_sync(transaction, id);
    jobs_hasten(transaction, json_int_or(jobs_current(transaction, id), "id", 0));
    return job;
}

json_t *relist_begin(struct transaction *transaction, const json_t *pipeline)
{
    json_t *job = open_job(transaction, pipeline);

    if (pipelines_status(pipeline) != STATUS_BACKFILL)
        move(transaction, pipeline, job, RELIST_ON_BEGIN, NULL);
    if (state_of(job) != RELIST_LISTING)
        return NULL;

    json_t *request = json_object_get(job, "request");

    json_object_set_new(request, "id", engine_id(job));
    return request;
}

void relist_note(struct transaction *transaction, json_t *pipeline, const json_t *progress)
{
    const json_t *report = json_at(progress, "source.job");
    json_t *job = report ? open_job(transaction, pipeline) : NULL;
    AUTO_JSON json_t *id = engine_id(job);

    if (!job || !json_equal(id, json_object_get(report, "id")))
        return;

    bool done = json_flag_or(report, "done", false);
    const json_t *request = json_object_get(job, "request");
    json_t *streams = json_object_get(report, "streams");
    struct error unread;
    AUTO_JSON json_t *failure =
        done && !job_result_is_whole(request, progress, &unread) ? error_show(&unread) : NULL;

    if (done)
        health_note_relist(pipeline, request, streams, transaction->now);
    json_object_set(job, "last_error", failure);
    json_object_set_new(job, "progress",
                        json_pack("{sf sO*}", "fraction", json_number_or(report, "fraction", 0),
                                  "streams", streams));
    if (done)
        move(transaction, pipeline, job, failure ? RELIST_ON_FAIL : RELIST_ON_FINISH, NULL);
    else
        jobs_save_relist(transaction, job);
}

void relist_fail(struct transaction *transaction, const json_t *pipeline, json_t *error)
{
    json_t *job = open_job(transaction, pipeline);

    json_object_set(job, "last_error", error);
    move(transaction, pipeline, job, RELIST_ON_FAIL, NULL);
}

void relist_cancel(struct transaction *transaction, const json_t *pipeline, const char *actor,
                   const char *reason)
{
    json_t *job = open_job(transaction, pipeline);

    if (!job)
        return;
    json_object_set_new(job, "last_error",
                        json_pack("{ss ss}", "code", "canceled", "message", reason));
    move(transaction, pipeline, job, RELIST_ON_CANCEL, actor);
    restart_sync(transaction, json_text(pipeline, "id"));
}
