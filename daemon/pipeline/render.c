#include "pipeline/render.h"

#include "common/clock.h"
#include "common/json.h"
#include "engine/secrets.h"
#include "store/checkpoints.h"
#include "workflows/copy_status.h"
#include "workflows/kinds/schedule.h"

enum { MOST_FAILING_LISTED = 20 };

static json_t *time_or_null(int64_t milliseconds)
{
    return milliseconds ? json_string(time_format_ms(milliseconds).text) : json_null();
}

static json_t *error_or_null(const struct error *error)
{
    return error ? error_show(error) : json_null();
}

/* The keys that a pipeline and its status share. */
static json_t *render_workflow(const struct pipeline *pipeline)
{
    return json_pack(
        "{ss ss sI sI so so so}", "desired_status", desired_status_names[pipeline->desired_status],
        "status", status_names[pipeline->status], "generation", (json_int_t)pipeline->generation,
        "observed_generation", (json_int_t)pipeline->observed_generation, "synced_through",
        time_or_null(pipeline->synced_through), "last_error", error_or_null(pipeline->last_error),
        "failing_since", time_or_null(pipeline->failing_since));
}

static json_t *render_times(int64_t created_at, int64_t updated_at)
{
    return json_pack("{so so}", "created_at", time_or_null(created_at), "updated_at",
                     time_or_null(updated_at));
}

json_t *render_pipeline_briefly(struct transaction *transaction, const struct pipeline *pipeline)
{
    if (!pipeline)
        return NULL;

    json_t *view = json_pack("{ss}", "id", pipeline->id);

    json_object_update_new(view, secrets_redact(pipelines_document(transaction, pipeline)));
    json_object_update_new(view, render_workflow(pipeline));
    json_object_update_new(view, render_times(pipeline->created_at, pipeline->updated_at));
    return view;
}

const struct lookup *const render_pipeline_lookups[] = {&pipeline_by_id, &stored_state, NULL};

json_t *render_pipeline(struct transaction *transaction, const struct pipeline *pipeline)
{
    json_t *view = render_pipeline_briefly(transaction, pipeline);

    if (view)
        json_object_update_new(
            view, json_pack("{sO?}", "sync_state", checkpoints_state(transaction, pipeline->id)));
    return view;
}

json_t *render_credential(struct transaction *transaction, const struct credential *credential)
{
    if (!credential)
        return NULL;

    json_t *view = secrets_redact(credentials_document(transaction, credential));

    json_object_update_new(view, render_times(credential->created_at, credential->updated_at));
    json_object_set_new(view, "used_by", json_integer(credential->used_by));
    return view;
}

static json_t *render_relist_request(const struct job *job)
{
    json_t *view = json_deep_copy(job->request), *seconds;
    json_t *range = json_object_get(view, "time_range");
    const char *bound;

    json_object_foreach (range, bound, seconds)
        json_object_set_new(range, bound,
                            json_string(time_format(json_integer_value(seconds)).text));
    return view;
}

static json_t *render_schedule_request(const struct job *job)
{
    json_t *view = json_deep_copy(job->request);

    json_object_del(view, "position");
    return view;
}

json_t *render_job(struct transaction *transaction, const struct job *job)
{
    if (!job)
        return NULL;

    json_t *view = json_pack(
        "{sI ss ss ss ss sI sI so so so}", "id", (json_int_t)job->id, "pipeline_id",
        job->pipeline_id, "kind", job->kind_name, "state", job_shown_state(job), "run_at",
        time_format_ms(job->run_at).text, "attempts", (json_int_t)job->failures, "epoch",
        (json_int_t)job->epoch, "last_error", error_or_null(job->last_error), "created_at",
        time_or_null(job->created_at), "finished_at", time_or_null(job->finished_at));

    if (job->kind == &schedule_job || job->kind == &export_job)
        json_object_set_new(view, "request", render_schedule_request(job));
    else if (job->kind == &erase_job)
        json_object_set_new(view, "request", json_deep_copy(job->request));
    else if (job->request)
        json_object_update_new(view,
                               json_pack("{so sf sO? ss?}", "request", render_relist_request(job),
                                         "fraction", json_number_or(job->progress, "fraction", 0),
                                         "streams", json_object_get(job->progress, "streams"),
                                         "waiting_on", status_relist_waiting_on(transaction, job)));
    return view;
}

json_t *render_deletion(const char *id, const struct deletion_progress *progress)
{
    AUTO_JSON json_t *left = json_copy(progress->leftovers);

    if (progress->failure)
        json_array_append_new(left, error_show(progress->failure));
    return json_pack("{ss sb ss* sO*}", "id", id, "deleted", true, "status",
                     progress->is_tearing_down ? status_names[STATUS_TEARDOWN] : NULL,
                     "left_behind", json_array_size(left) ? left : NULL);
}

static json_t *render_stale(const struct pipeline *pipeline, struct stale_cause cause)
{
    return json_pack("{ss so ss ss ss}", "id", pipeline->id, "synced_through",
                     time_or_null(pipeline->synced_through), "code", cause.code, "reason",
                     cause.reason, "hint", cause.hint);
}

static json_t *render_drift(const struct pipeline *pipeline)
{
    if (!pipeline->drift_rows)
        return json_null();
    return json_pack("{sI ss}", "rows", (json_int_t)pipeline->drift_rows, "found_at",
                     time_format_ms(pipeline->drift_found_at).text);
}

static json_t *render_webhook_refusal(const struct pipeline *pipeline)
{
    if (!pipeline->webhook_warning)
        return json_null();
    return json_pack("{so so}", "at", time_or_null(pipeline->webhook_refused_at), "error",
                     error_show(pipeline->webhook_warning));
}

static json_t *render_current_job(const struct pipeline *pipeline, const struct job *job,
                                  const json_t *progress, int64_t now)
{
    bool is_running = job && job_is_running(job);
    int64_t next_at = job && !is_running ? job->run_at : 0;

    if (pipeline->probe_at && pipeline->probe_at < next_at)
        next_at = pipeline->probe_at;

    return json_pack("{sb sI so ss?}", "running", is_running, "attempts",
                     (json_int_t)(job ? job->failures : 0), "next_run_at", time_or_null(next_at),
                     "waiting_on", status_waiting_on(job, progress, now));
}

/* The progress is the last run's, so it still has the claims that an edit has since withdrawn. */
static void withdraw_claims(json_t *progress)
{
    AUTO_JSON json_t *none = json_pack("{sn sn}", "synced_through", "listed_at");
    const char *name;
    json_t *stream;

    json_object_update_existing(json_object_get(progress, "source"), none);
    json_object_foreach (json_object_get(progress, "streams"), name, stream)
        json_object_update_existing(stream, none);
}

/* Probes leave the stored progress alone, so what they have found and spent is added here. */
static void add_probes(const struct pipeline *pipeline, json_t *progress)
{
    json_t *source = json_object_get(progress, "source"), *name;
    json_t *reads = json_object_get(source, "reads");
    int64_t through = pipeline->synced_through / 1000;
    AUTO_JSON json_t *claim = json_pack("{ss}", "synced_through", time_format(through).text);
    size_t i;

    if (pipeline->probe_requests)
        json_object_set_new(
            reads, "last_30_days",
            json_integer(json_int_or(reads, "last_30_days", 0) + pipeline->probe_requests));
    if (pipeline->probe_requests && through > json_time_or(source, "synced_through", through)) {
        json_object_update(source, claim);
        json_array_foreach (json_at(source, "probe.streams"), i, name)
            json_object_update(
                json_object_get(json_object_get(progress, "streams"), json_string_value(name)),
                claim);
    }
    json_object_del(source, "probe");
}

static json_t *render_progress(const struct pipeline *pipeline, json_t *progress)
{
    json_t *owed = json_array(), *streams = json_object();

    if (!pipeline->synced_through && json_is_string(json_at(progress, "source.synced_through")))
        withdraw_claims(progress);
    add_probes(pipeline, progress);
    json_array_extend(owed, json_object_get(progress, "owed"));
    json_object_update(streams, json_object_get(progress, "streams"));
    return json_pack("{sO? sO? so sO? so}", "reads", json_at(progress, "source.reads"), "accounts",
                     json_at(progress, "source.accounts"), "owed", owed, "progress", progress,
                     "streams", streams);
}

static json_t *render_schedule_result(struct schedule_result result)
{
    if (!result.job_id)
        return json_null();
    return json_pack("{sI ss? so so ss? so}", "job_id", (json_int_t)result.job_id, "state",
                     job_state_names[result.state], "started_at", time_or_null(result.started_at),
                     "finished_at", time_or_null(result.finished_at), "summary", result.summary,
                     "error", error_or_null(result.error));
}

static json_t *render_schedule(struct transaction *transaction, const struct pipeline *pipeline,
                               const struct job *job)
{
    json_t *view = render_schedule_request(job);
    bool is_active = pipeline->desired_status == DESIRED_ACTIVE;

    json_object_update_new(
        view,
        json_pack("{sI ss so so}", "job_id", (json_int_t)job->id, "state", job_shown_state(job),
                  "next_run_at", time_or_null(is_active ? job->run_at : 0), "last_run",
                  render_schedule_result(schedule_result_of(job, &transaction->arena))));
    return view;
}

/* In the order of the pipeline's document. */
static json_t *render_schedules(struct transaction *transaction, const struct pipeline *pipeline)
{
    struct jobs open = jobs_unfinished(transaction, pipeline->id);
    json_t *views = json_array();

    for (int64_t position = 0; position < (int64_t)open.count; position++)
        for (const struct job *job = open.items; job < open.items + open.count; job++)
            if (job->kind == &schedule_job && schedule_parse(job->request).position == position)
                json_array_append_new(views, render_schedule(transaction, pipeline, job));
    return views;
}

const struct lookup *const render_status_lookups[] = {
    &pipeline_by_id,      &stored_progress, &current_job, &pipeline_if_stale,
    &last_requested_jobs, &unfinished_jobs, NULL};

json_t *render_status(struct transaction *transaction, const struct pipeline *pipeline)
{
    if (!pipeline)
        return NULL;

    const char *id = pipeline->id;
    json_t *view = json_pack("{ss}", "id", id), *progress = checkpoints_progress(transaction, id);
    const struct job *job = jobs_current(transaction, id);
    struct error warning;
    bool warns = copy_status_warning(pipeline, transaction->now, &warning);
    json_t *stale = pipelines_is_stale(transaction, id)
                        ? render_stale(pipeline, status_explain_stale(transaction, pipeline, job))
                        : NULL;

    json_object_update_new(view, render_workflow(pipeline));
    json_object_update_new(view, render_current_job(pipeline, job, progress, transaction->now));
    json_object_update_new(
        view,
        json_pack("{so sI sI so? so? so? so}", "warning", error_or_null(warns ? &warning : NULL),
                  "lag_seconds", (json_int_t)pipeline_lag(pipeline, transaction->now),
                  "inbox_depth", (json_int_t)pipeline->inbox_depth, "verify",
                  render_job(transaction, jobs_last_of_kind(transaction, id, &verify_job)),
                  "resync",
                  render_job(transaction, jobs_last_of_kind(transaction, id, &resync_job)), "stale",
                  stale, "drift", render_drift(pipeline)));
    json_object_set_new(view, "drifted_streams",
                        pipeline->drift_streams ? json_deep_copy(pipeline->drift_streams)
                                                : json_object());
    json_object_set_new(view, "webhook_refusal", render_webhook_refusal(pipeline));
    json_object_set_new(view, "schedules", render_schedules(transaction, pipeline));
    json_object_update_new(view, render_progress(pipeline, progress));
    return view;
}

json_t *render_counts(struct transaction *transaction, const struct status_summary *summary)
{
    json_t *statuses = json_object(), *causes = json_object();
    json_t *counts = pipelines_counts(transaction), *row;
    size_t i;

    for (enum status status = STATUS_NEW + 1; status < STATUS_GONE; status++)
        json_object_set_new(statuses, status_names[status], json_integer(0));
    json_array_foreach (counts, i, row)
        json_object_set(statuses, json_text(row, "status"), json_object_get(row, "count"));
    for (i = 0; i < summary->unhealthy.count; i++) {
        const struct pipeline *pipeline = &summary->unhealthy.items[i];
        const char *code = pipeline->last_error ? pipeline->last_error->code : "unknown";

        if (pipeline->is_failing)
            json_object_set_new(causes, code, json_integer(json_int_or(causes, code, 0) + 1));
    }
    return json_pack("{so sO* s{sI sI sI sI so}}", "pipelines", statuses, "jobs",
                     jobs_counts(transaction), "problems", "failing", (json_int_t)summary->failing,
                     "stale", (json_int_t)summary->stale, "warned", (json_int_t)summary->warned,
                     "drifted", (json_int_t)summary->drifted, "causes", causes);
}

static json_t *render_failing(const struct pipeline *pipeline)
{
    return json_pack(
        "{ss ss ss so so}", "id", pipeline->id, "status", status_names[pipeline->status],
        "desired_status", desired_status_names[pipeline->desired_status], "failing_since",
        time_or_null(pipeline->failing_since), "last_error", error_or_null(pipeline->last_error));
}

json_t *render_problems(struct transaction *transaction, const struct status_summary *summary)
{
    const struct stale_cause *causes = status_explain_summary(transaction, summary);
    json_t *failing = json_array(), *stale = json_array();
    json_t *warned = json_array(), *drifted = json_array(), *owing = json_array();
    struct error warning;

    for (size_t i = 0; i < summary->unhealthy.count; i++) {
        const struct pipeline *pipeline = &summary->unhealthy.items[i];

        if (pipeline->is_failing && json_array_size(failing) < MOST_FAILING_LISTED)
            json_array_append_new(failing, render_failing(pipeline));
        if (pipeline->is_stale)
            json_array_append_new(stale, render_stale(pipeline, causes[i]));
        if (status_active_warning(pipeline, transaction->now, &warning))
            json_array_append_new(
                warned, json_pack("{ss so}", "id", pipeline->id, "warning", error_show(&warning)));
        if (pipeline->drift_rows)
            json_array_append_new(
                drifted, json_pack("{ss so}", "id", pipeline->id, "drift", render_drift(pipeline)));
        if (pipeline->owed_count && pipeline->desired_status == DESIRED_ACTIVE)
            json_array_append_new(owing, json_pack("{ss sI}", "id", pipeline->id, "count",
                                                   (json_int_t)pipeline->owed_count));
    }
    return json_pack("{so so so so so}", "failing", failing, "stale", stale, "warned", warned,
                     "drifted", drifted, "owing", owing);
}
