#include "scheduler/lifecycle.h"

#include "common/json.h"
#include "common/text.h"
#include "scheduler/relist.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/pipelines.h"

/* `actor` is NULL for the daemon itself, of whose transitions only changes are recorded. */
static const struct transition *move(struct transaction *transaction, json_t *pipeline,
                                     enum trigger trigger, const char *actor, const char *detail)
{
    const struct transition *transition =
        workflow_find(&pipeline_workflow, pipelines_status(pipeline), trigger);
    const char *id = json_text(pipeline, "id"), *event = pipeline_workflow.trigger_names[trigger];

    if (!transition) {
        error_set(&transaction->error, ERROR_CONFLICT, "wrong_status",
                  "cannot %s the pipeline \"%s\" while its status is %s", event, id,
                  json_text(pipeline, "status"));
        return NULL;
    }
    if (!actor && transition->from == transition->to)
        return transition;

    const char *from = pipeline_workflow.state_names[transition->from];
    const char *to = pipeline_workflow.state_names[transition->to];
    AUTO_FREE char *line = xasprintf("%s: %s -> %s", event, from, to);

    json_object_set_new(pipeline, "status", json_string(to));
    journal_add_log(transaction, id, LOG_INFO, line);
    journal_add_history(transaction, pipeline, from, event, actor, detail);
    return transition;
}

const struct transition *lifecycle_advance(struct transaction *transaction, json_t *pipeline,
                                           enum trigger trigger, const char *detail)
{
    return move(transaction, pipeline, trigger, NULL, detail);
}

static void observe(struct transaction *transaction, json_t *pipeline, enum trigger trigger,
                    const char *detail)
{
    const struct transition *transition =
        move(transaction, pipeline, trigger, json_text(pipeline, "actor"), detail);

    json_object_set(pipeline, "observed_generation", json_object_get(pipeline, "generation"));
    if (transition && transition->step != STEP_NONE)
        jobs_add(transaction, json_text(pipeline, "id"), step_names[transition->step], false, NULL);
}

void lifecycle_request(struct transaction *transaction, json_t *pipeline, enum trigger trigger,
                       const char *actor, const char *detail)
{
    const char *id = json_text(pipeline, "id");
    bool wants_pause = text_equal(json_text(pipeline, "desired_status"), "paused");
    bool running = jobs_interrupt(transaction, id, true);

    jobs_cancel(transaction, id);
    json_object_update_new(
        pipeline, json_pack("{sI sI ss? si}", "generation",
                            (json_int_t)json_int_or(pipeline, "generation", 0) + 1, "updated_at",
                            (json_int_t)transaction->now, "actor", actor, "retry_streams", 1));
    /* A failure shows until a sync has gone well. A teardown has failures of its own. */
    if (trigger == ON_DELETE && pipelines_status(pipeline) != STATUS_TEARDOWN) {
        relist_cancel(transaction, pipeline, actor, "the pipeline was deleted");
        json_object_del(pipeline, "failing_since");
        json_object_del(pipeline, "last_error");
    }
    /* A load goes on across a pause, but an edit may have changed what is to be loaded. */
    if (trigger == ON_EDIT)
        json_object_del(pipeline, "run_id");
    /* Whatever else has changed, crossing into or out of a pause is what the workflow sees. */
    if (wants_pause != (pipelines_status(pipeline) == STATUS_PAUSED) && trigger != ON_DELETE)
        trigger = wants_pause ? ON_PAUSE : ON_START;
    if (trigger != ON_PAUSE || !running)
        observe(transaction, pipeline, trigger, detail);
    pipelines_save(transaction, pipeline);
}

void lifecycle_retry(struct transaction *transaction, json_t *pipeline)
{
    const char *id = json_text(pipeline, "id");
    const json_t *job = jobs_current(transaction, id);

    json_object_set_new(pipeline, "retry_streams", json_integer(1));
    if (json_int_or(pipeline, "setup_retry_at", 0))
        json_object_set_new(pipeline, "setup_retry_at", json_integer(transaction->now));
    pipelines_save(transaction, pipeline);
    /* A run learns of it only as it begins. */
    if (text_equal(json_text(job, "kind"), step_names[STEP_SYNC]))
        jobs_interrupt(transaction, id, false);
    jobs_hasten(transaction, json_int_or(job, "id", 0));
}

void lifecycle_catch_up(struct transaction *transaction, json_t *pipeline)
{
    if (json_int_or(pipeline, "observed_generation", 0) < json_int_or(pipeline, "generation", 0))
        observe(transaction, pipeline, ON_PAUSE, NULL);
}
