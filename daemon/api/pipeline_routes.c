/* Reading pipelines. */
#include "api/routes.h"

#include "api/status_summary.h"
#include "api/view.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "scheduler/copy_status.h"
#include "store/checkpoints.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/pipelines.h"
#include "store/samples.h"

#include <string.h>

static json_t *pipeline_of_path(struct transaction *transaction, const json_t *arguments)
{
    return pipelines_require(transaction, json_text(arguments, "id"));
}

static json_t *pipeline_list(struct transaction *transaction, json_t *arguments)
{
    return view_page(transaction, pipelines_list(transaction, arguments), arguments,
                     view_pipeline_briefly);
}

static json_t *view_label(struct transaction *transaction, const json_t *row)
{
    const char *label = json_text(row, "label"), *equals = strchr(label, '=');

    (void)transaction;
    return json_pack("{ss% ss sO}", "name", label, (size_t)(equals - label), "value", equals + 1,
                     "count", json_object_get(row, "count"));
}

static json_t *label_list(struct transaction *transaction, json_t *arguments)
{
    return view_page(transaction, pipelines_labels(transaction, arguments), arguments, view_label);
}

static json_t *pipeline_get(struct transaction *transaction, json_t *arguments)
{
    const json_t *pipeline = pipeline_of_path(transaction, arguments);

    return pipeline ? view_pipeline(transaction, pipeline) : NULL;
}

/* Adds what the pipeline's running or next job says. */
static void add_job(struct transaction *transaction, json_t *status, const json_t *job,
                    const json_t *progress)
{
    bool running = text_equal(json_text(job, "state"), "running");
    int64_t run_at = json_int_or(job, "run_at", 0);
    const char *waiting_on = survey_waiting_on(job, progress, transaction->now);

    json_object_update_new(status, json_pack("{sb sI ss?}", "running", running, "attempts",
                                             (json_int_t)json_int_or(job, "attempts", 0),
                                             "waiting_on", waiting_on));
    if (job && !running)
        json_object_set_new(status, "next_run_at", json_integer(run_at));
}

static json_t *pipeline_status(struct transaction *transaction, json_t *arguments)
{
    static const char *const relists[] = {"verify", "resync"};
    json_t *status = pipeline_of_path(transaction, arguments);

    if (!status)
        return NULL;

    json_t *progress = checkpoints_progress(transaction, json_text(status, "id"));
    const json_t *job = jobs_current(transaction, json_text(status, "id"));

    if (pipelines_is_stale(transaction, json_text(status, "id")))
        json_object_set_new(status, "stale", survey_stale(transaction, status, job));
    add_job(transaction, status, job, progress);
    json_object_set_new(status, "warning", health_warning(status, transaction->now));
    json_object_set_new(status, "drift", health_drift(status));
    json_object_set_new(status, "owed", json_array());
    json_array_extend(json_object_get(status, "owed"), json_object_get(progress, "owed"));
    json_object_set_new(status, "lag_seconds", json_integer(pipelines_lag(transaction, status)));
    json_object_set(status, "progress", progress);
    json_object_set(status, "reads", json_at(progress, "source.reads"));
    json_object_set(status, "accounts", json_at(progress, "source.accounts"));
    for (size_t i = 0; i < COUNT_OF(relists); i++)
        json_object_set_new(
            status, relists[i],
            view_job(transaction,
                     jobs_last_of_kind(transaction, json_text(status, "id"), relists[i])));
    json_object_update(json_child(status, "streams"), json_object_get(progress, "streams"));
    return view_columns(status,
                        "id status desired_status generation observed_generation running "
                        "failing_since last_error warning attempts next_run_at waiting_on "
                        "synced_through lag_seconds reads accounts inbox_depth verify resync "
                        "stale drift owed progress streams");
}

static json_t *view_transition(struct transaction *transaction, const json_t *row)
{
    (void)transaction;
    return view_columns(row, "id at from to event detail actor generation");
}

static json_t *pipeline_history(struct transaction *transaction, json_t *arguments)
{
    pipeline_of_path(transaction, arguments);
    return view_page(transaction, journal_history(transaction, arguments), arguments,
                     view_transition);
}

static json_t *view_log(struct transaction *transaction, const json_t *row)
{
    (void)transaction;
    return view_columns(row, "id at level message");
}

static json_t *pipeline_logs(struct transaction *transaction, json_t *arguments)
{
    pipeline_of_path(transaction, arguments);
    return view_page(transaction, journal_logs(transaction, arguments), arguments, view_log);
}

static json_t *pipeline_samples(struct transaction *transaction, json_t *arguments)
{
    json_t *data = json_array(), *rows, *row;
    size_t i;

    pipeline_of_path(transaction, arguments);
    rows = samples_list(transaction, json_text(arguments, "id"));
    json_array_foreach (rows, i, row)
        json_array_append_new(data, view_columns(row, "at lag_seconds records"));
    return json_pack("{so si ss}", "data", data, "interval_seconds", SAMPLE_SECONDS, "now",
                     time_format_ms(transaction->now).text);
}

static const struct parameter first_page[] = {LIMIT, {0}};
static const struct parameter numbered_page[] = {LIMIT, AFTER_NUMBER, {0}};

static const struct parameter pipeline_filters[] = {
    LIMIT,
    AFTER_NAME,
    {"status", PARAMETER_TEXT, "Only those with this status",
     .choices = "setup, backfill, ready, paused, teardown, error"},
    {"label", PARAMETER_LIST, "Only those that match: NAME=VALUE, NAME!=VALUE or NAME",
     .highest = MOST_LABEL_FILTERS},
    {"credential", PARAMETER_TEXT, .summary = "Only those that use this credential"},
    {"stale", PARAMETER_SECONDS, .summary = "Only those that are further behind than this"},
    {"problem", PARAMETER_TEXT, "Only those that /status counts so", .choices = "failing, stale"},
    {"search", PARAMETER_TEXT, .summary = "Only those with this in their id or a label"},
    {0},
};

static const struct parameter log_filters[] = {
    LIMIT,
    AFTER_NUMBER,
    {"after", PARAMETER_INTEGER, "Oldest first, from after this id", .highest = INT64_MAX},
    {"level", PARAMETER_TEXT, "The lowest level", .choices = "debug, info, warn, error"},
    {0},
};

const struct route pipeline_routes[] = {
    {"GET", "/pipelines", "List pipelines", handle_plainly, pipeline_list, pipeline_filters,
     ROLE_READ, .answer = "PipelineList"},
    {"GET", "/pipelines/{id}", "Get a pipeline", handle_plainly, pipeline_get, .role = ROLE_READ,
     .answer = "Pipeline", .versioned = true},
    {"GET", "/pipelines/{id}/status", "Its progress and errors", handle_plainly, pipeline_status,
     .role = ROLE_READ, .answer = "PipelineStatus"},
    {"GET", "/pipelines/{id}/history", "Its transitions", handle_plainly, pipeline_history,
     numbered_page, ROLE_READ, .answer = "History"},
    {"GET", "/pipelines/{id}/logs", "Its log", handle_plainly, pipeline_logs, log_filters,
     ROLE_READ, .answer = "Log"},
    {"GET", "/pipelines/{id}/samples", "Its recent lag and throughput", handle_plainly,
     pipeline_samples, .role = ROLE_READ, .answer = "Samples"},
    {"GET", "/labels", "List the commonest labels", handle_plainly, label_list, first_page,
     ROLE_READ, .answer = "LabelList"},
    {0},
};
