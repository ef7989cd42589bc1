#include "api/status_summary.h"

#include "api/view.h"
#include "common/health.h"
#include "common/json.h"
#include "common/text.h"
#include "scheduler/copy_status.h"
#include "store/checkpoints.h"
#include "store/jobs.h"
#include "store/pipelines.h"

static void count(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_int_or(counts, key, 0) + 1));
}

json_t *survey_warning(const json_t *pipeline, int64_t now)
{
    return text_equal(json_text(pipeline, "desired_status"), "active")
               ? health_warning(pipeline, now)
               : NULL;
}

json_t *survey_counts(struct transaction *transaction, const json_t *troubled)
{
    json_t *statuses = json_object(), *counts = pipelines_counts(transaction), *row, *pipeline;
    json_t *problems = json_pack("{si si si si s{}}", "failing", 0, "stale", 0, "warned", 0,
                                 "drifted", 0, "causes");
    size_t i;

    for (enum status status = STATUS_NEW + 1; status < STATUS_GONE; status++)
        json_object_set_new(statuses, pipeline_workflow.state_names[status], json_integer(0));
    json_array_foreach (counts, i, row)
        json_object_set(statuses, json_text(row, "status"), json_object_get(row, "count"));
    json_array_foreach (troubled, i, pipeline) {
        AUTO_JSON json_t *warning = survey_warning(pipeline, transaction->now);

        if (warning)
            count(problems, "warned");
        if (json_at(pipeline, "drift.rows"))
            count(problems, "drifted");
        if (json_int_or(pipeline, "stale", 0))
            count(problems, "stale");
        if (json_int_or(pipeline, "failing", 0)) {
            count(problems, "failing");
            count(json_child(problems, "causes"),
                  json_text_or(json_object_get(pipeline, "last_error"), "code", "unknown"));
        }
    }
    return json_pack("{so sO* so}", "pipelines", statuses, "jobs", jobs_counts(transaction),
                     "problems", problems);
}

const char *survey_waiting_on(const json_t *job, const json_t *progress, int64_t now)
{
    struct error trouble;

    if (!job)
        return NULL;
    if (!text_equal(json_text(job, "state"), "running") &&
        json_int_or(job, "run_at", 0) < now - 1000)
        return health_check(&trouble) ? "a free worker, or a free connection to the destination"
                                      : "the daemon, which is not ready (see syncctl status)";
    return json_string_value(json_at(progress, "source.waiting_on"));
}

static json_t *explanation(json_t *reason, const char *advice, const char *id)
{
    return json_pack("{so so}", "reason", reason, "hint", json_sprintf("%s %s", advice, id));
}

/* Thousands may be stale at once, so only those that are running cost a statement. */
static json_t *explain_lag(struct transaction *transaction, const json_t *pipeline,
                           const json_t *job)
{
    static const char describe[] = "to see which, run: syncctl pipeline describe";
    const char *id = json_text(pipeline, "id");
    const char *queued_for = survey_waiting_on(job, NULL, transaction->now);
    const json_t *error = json_object_get(pipeline, "last_error");
    AUTO_JSON json_t *warning = health_warning(pipeline, transaction->now);

    if (json_int_or(pipeline, "failing_since", 0))
        return explanation(json_sprintf("it is failing: %s", json_text_or(error, "message", "")),
                           "run: syncctl pipeline logs", id);
    if (queued_for)
        return json_pack("{so ss}", "reason", json_sprintf("it is waiting on %s", queued_for),
                         "hint", "to see what holds the workers, run: syncctl job list");
    if (json_int_or(pipeline, "owed_count", 0))
        return explanation(json_string("some of its work was refused, and is being tried again"),
                           describe, id);
    if (warning)
        return json_pack("{ss ss}", "reason", json_text_or(warning, "message", ""), "hint",
                         json_text_or(warning, "hint", ""));
    if (!text_equal(json_text(job, "state"), "running"))
        return explanation(json_string("its last run left a stream behind"), describe, id);

    const char *waiting_on =
        survey_waiting_on(job, checkpoints_progress(transaction, id), transaction->now);

    return explanation(waiting_on ? json_sprintf("it is waiting on %s", waiting_on)
                                  : json_string("it is catching up"),
                       "to follow it, run: syncctl pipeline watch", id);
}

json_t *survey_stale(struct transaction *transaction, const json_t *pipeline, const json_t *job)
{
    json_t *view = view_columns(pipeline, "id synced_through");

    json_object_update_new(view, explain_lag(transaction, pipeline, job));
    return view;
}

json_t *survey_workers(const struct api *api)
{
    struct pool_figures pool = pool_figures(scheduler_pool(api->scheduler));

    return json_pack("{si si si}", "busy", (int)pool.busy, "idle", (int)pool.idle, "limit",
                     (int)pool.limit);
}
