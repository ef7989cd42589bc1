/* /metrics, in Prometheus's text format. */
#include "api/routes.h"

#include "api/info_metric.h"
#include "common/json.h"
#include "common/text.h"
#include "pipeline/render.h"
#include "store/notifications.h"

#include <sys/param.h>

#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"

static const struct metric {
    const char *name, *type;
    const char *path;  /* of its value in the measurements */
    const char *label; /* if the value is an object of numbers, what its keys are */
    const char *help;
} metrics[] = {
    {"pipelines", "gauge", "pipelines", "status", "Pipelines, by status."},
    {"pipelines_failing", "gauge", "problems.causes", "code", "Failing pipelines, by code."},
    {"pipelines_stale", "gauge", "problems.stale", NULL, "Active pipelines that are stale."},
    {"pipeline_info", "gauge", "info", "pipeline",
     "Always 1. Each label is label_NAME, with _ for punctuation, and a suffix such as _2 if names "
     "collide."},
    {"pipeline_stale_seconds", "gauge", "stale_seconds", "pipeline",
     "The lag, only while the pipeline is stale."},
    {"pipeline_reads_used", "gauge", "reads_used", "pipeline",
     "Requests to the source in the last 30 days."},
    {"pipeline_reads_projected", "gauge", "reads_projected", "pipeline",
     "Requests in 30 days at the present pace."},
    {"pipeline_lag_seconds", "gauge", "lag_seconds", "pipeline",
     "How far an active pipeline is behind; in a first load, its age."},
    {"pipeline_failing_seconds", "gauge", "failing_seconds", "pipeline",
     "How long the pipeline has been failing, if it is."},
    {"pipeline_drift_rows", "gauge", "drift_rows", "pipeline",
     "Unrepaired rows that a verify found, if any."},
    {"pipeline_owed", "gauge", "owed_count", "pipeline",
     "Refused requests and rows that await a retry, if any."},
    {"pipeline_warning", "gauge", "warnings", "pipeline",
     "1 while an active pipeline has a warning."},
    {"pipeline_inbox_depth", "gauge", "inbox_depth", "pipeline",
     "Webhooks waiting to be applied, if any."},
    {"jobs_queued", "gauge", "jobs.queued", NULL, "Waiting jobs, due or not."},
    {"jobs_due", "gauge", "jobs.due", NULL, "Waiting jobs that are due."},
    {"jobs_longest_wait_seconds", "gauge", "longest_wait", NULL,
     "How long the oldest due job has waited."},
    {"jobs_running", "gauge", "jobs.running", NULL, "Running jobs."},
    {"daemons", "gauge", "daemons", NULL, "Live daemons that use the store."},
    {"notification_wait_seconds", "gauge", "notification_wait", NULL,
     "Age of the oldest undelivered notification."},
    /* The rest describe this daemon alone. */
    {"start_time_seconds", "gauge", "start_time", NULL, "When the daemon started, in Unix time."},
    {"job_runs_total", "counter", "totals.runs", "kind", "Ended runs, by kind."},
    {"job_failures_total", "counter", "totals.failures", "kind", "Failed runs, by kind."},
    {"job_seconds_total", "counter", "totals.seconds", "kind",
     "Time taken by ended runs, by kind."},
    {"probes_total", "counter", "probes", "result",
     "Probes, by result: quiet, news (or a refusal), trouble (a 5xx or 429), silent, deferred (by "
     "the rate limit) or lost (with their process)."},
    {"records_total", "counter", "totals.records", NULL, "Records written by ended runs."},
    {"source_requests_total", "counter", "totals.requests", NULL,
     "Requests to sources by probes and ended runs."},
    {"source_throttled_total", "counter", "totals.throttled", NULL,
     "Requests to sources that got a 429."},
    {"workers_busy", "gauge", "workers.busy", NULL, "Busy workers."},
    {"workers_idle", "gauge", "workers.idle", NULL, "Idle workers."},
    {"workers_limit", "gauge", "workers.limit", NULL, "The value of --workers."},
    {"shared_runs", "gauge", "shared_runs", NULL,
     "Runs that follow webhooks in the shared worker."},
    {"worker_starts_total", "counter", "workers_started", NULL, "Workers started."},
    {"worker_deaths_total", "counter", "workers_died", NULL,
     "Workers that crashed or were killed."},
    {"files_not_applied", "gauge", "files_not_applied", NULL,
     "Refused files in the --pipelines folder."},
    {"http_responses_total", "counter", "answers", "code", "API responses, by code."},
    {"http_connections", "gauge", "connections", "listener", "Open connections, by listener."},
    {"http_evictions_total", "counter", "evictions", "listener",
     "Connections closed to make room, by listener."},
};

static const char *const listener_names[] = {
    [LISTENER_SOCKET] = "socket",
    [LISTENER_REMOTE] = "api",
    [LISTENER_WEBHOOKS] = "webhooks",
    [LISTENER_PROBES] = "probes",
};

static void set_seconds(json_t *measured, const char *key, const char *id, int64_t milliseconds)
{
    json_object_set_new(json_child(measured, key), id, json_integer(MAX(milliseconds, 0) / 1000));
}

static void copy_if_nonzero(json_t *measured, const json_t *pipeline, const char *column)
{
    json_set_nonzero(json_child(measured, column), json_text(pipeline, "id"),
                     json_int_or(pipeline, column, 0));
}

static void measure_problems(json_t *measured, const struct pipeline *pipeline, int64_t now)
{
    const char *id = pipeline->id;
    struct error warning;

    json_set_nonzero(json_child(measured, "owed_count"), id, pipeline->owed_count);
    json_set_nonzero(json_child(measured, "warnings"), id,
                     status_active_warning(pipeline, now, &warning));
    json_set_nonzero(json_child(measured, "drift_rows"), id, pipeline->drift_rows);
    if (pipeline->is_failing)
        set_seconds(measured, "failing_seconds", id, now - pipeline->failing_since);
    if (pipeline->is_stale)
        set_seconds(measured, "stale_seconds", id, 1000 * pipeline_lag(pipeline, now));
}

static void measure_daemons(json_t *measured, struct transaction *transaction,
                            const struct daemon_entry *self)
{
    struct outbox outbox = notifications_load(transaction, false);
    const struct notification *head = outbox_head(&outbox);

    json_set_nonzero(measured, "daemons", (int64_t)daemons_live(transaction, self).count);
    json_set_nonzero(measured, "notification_wait",
                     head ? MAX(transaction->now - head->created_at, 0) / 1000 : 0);
}

static json_t *print_info(struct transaction *transaction)
{
    AUTO_BUFFER struct buffer info = {0};

    info_metric_print(&info, pipelines_with_labels(transaction));
    return json_string_nocheck(buffer_text(&info));
}

/* A healthy pipeline has four series and a paused one one, so that a large fleet stays cheap. */
static json_t *measure_store(struct transaction *transaction, const struct call *call)
{
    struct status_summary summary = status_summarize(transaction);
    const json_t *active = pipelines_gauges(transaction);
    const json_t *with_events = pipelines_with_events(transaction);
    json_t *measured = render_counts(transaction, &summary), *row;
    size_t i;

    json_object_set_new(measured, "info", print_info(transaction));
    if (!call->scope)
        measure_daemons(measured, transaction, api_of(call)->self);
    for (i = 0; i < summary.unhealthy.count; i++)
        measure_problems(measured, &summary.unhealthy.items[i], transaction->now);
    json_array_foreach (with_events, i, row)
        copy_if_nonzero(measured, row, "inbox_depth");
    json_array_foreach (active, i, row) {
        copy_if_nonzero(measured, row, "reads_used");
        copy_if_nonzero(measured, row, "reads_projected");
        set_seconds(measured, "lag_seconds", json_text(row, "id"),
                    transaction->now - json_int_or(row, "through", 0));
    }
    json_object_set_new(measured, "longest_wait",
                        json_integer(jobs_longest_wait(transaction) / 1000));
    return measured;
}

static json_t *measure_probes(const struct probe_totals *totals)
{
    json_t *counts = json_object();

    for (size_t i = 0; i < PROBE_VERDICT_COUNT; i++)
        json_set_nonzero(counts, probe_verdict_names[i], totals->by_verdict[i]);
    return counts;
}

static json_t *measure_runs(const struct job_totals *totals, const struct probe_totals *probes)
{
    json_t *runs = json_object(), *failures = json_object(), *seconds = json_object();

    for (size_t i = 0; job_kinds[i]; i++) {
        const struct kind_totals *kind = &totals->by_kind[i];

        if (!kind->runs)
            continue;
        json_object_set_new(runs, job_kinds[i]->name, json_integer(kind->runs));
        json_object_set_new(failures, job_kinds[i]->name, json_integer(kind->failures));
        json_object_set_new(seconds, job_kinds[i]->name, json_real(kind->seconds));
    }
    return json_pack("{so so so sI sI sI}", "runs", runs, "failures", failures, "seconds", seconds,
                     "records", (json_int_t)totals->records, "requests",
                     (json_int_t)totals->requests + probes->requests, "throttled",
                     (json_int_t)totals->throttled);
}

static void measure_process(json_t *measured, const struct call *call)
{
    const struct api *api = api_of(call);
    struct pool_figures pool = pool_figures(pool_of(call));
    const struct probe_totals *probes = scheduler_probe_totals(api->scheduler);

    json_object_update_new(
        measured,
        json_pack("{sI so si si sO so}", "start_time", (json_int_t)api->self->started_at / 1000,
                  "workers", workers_answer(call), "workers_started", (int)pool.started,
                  "workers_died", (int)pool.died, "answers", api->server.answers, "totals",
                  measure_runs(scheduler_totals(api->scheduler), probes)));
    json_object_set_new(measured, "shared_runs", json_integer((json_int_t)pool.shared));
    json_set_nonzero(measured, "files_not_applied",
                     (int64_t)folder_watch_count_problems(api->folder_watch));
    json_object_set_new(measured, "probes", measure_probes(probes));
    for (size_t i = 0; i < LISTENER_COUNT; i++) {
        const struct clients *clients = api->server.listeners[i].clients;

        if (!clients)
            continue;
        json_object_set_new(json_child(measured, "connections"), listener_names[i],
                            json_integer((json_int_t)clients_count(clients)));
        json_object_set_new(json_child(measured, "evictions"), listener_names[i],
                            json_integer((json_int_t)clients_evicted(clients)));
    }
}

/* `opening` is what comes before the label's value. */
static void print_series(struct buffer *text, const char *opening, const char *key,
                         const json_t *value)
{
    buffer_add_text(text, opening);
    metric_add_label_value(text, key);
    if (json_is_integer(value))
        buffer_printf(text, "\"} %lld\n", json_integer_value(value));
    else
        buffer_printf(text, "\"} %.15g\n", json_number_value(value));
}

static void print_metric(struct buffer *text, const struct metric *metric, json_t *value)
{
    AUTO_FREE char *opening =
        metric->label ? xasprintf("syncd_%s{%s=\"", metric->name, metric->label) : NULL;
    const char *key;
    json_t *each;

    buffer_printf(text, "# HELP syncd_%s %s\n# TYPE syncd_%s %s\n", metric->name, metric->help,
                  metric->name, metric->type);
    if (!metric->label)
        buffer_printf(text, "syncd_%s %.15g\n", metric->name, json_number_value(value));
    else if (json_is_string(value)) /* its series, already printed */
        buffer_add_text(text, json_string_value(value));
    json_object_foreach (value, key, each)
        print_series(text, opening, key, each);
}

static void on_measured(void *context, json_t *measured, const struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    struct call *call = context;

    if (error) {
        call_fail(call, error);
        return;
    }
    /* The process's totals are of every pipeline, so a token with a selector gets none. */
    if (!call->scope)
        measure_process(measured, call);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        if (!call->scope || json_at(measured, metrics[i].path))
            print_metric(&text, &metrics[i], json_at(measured, metrics[i].path));
    call_answer_text(call, HTTP_OK, MEDIA_METRICS, text.data);
}

static void handle_metrics(struct call *call)
{
    handler_submit(call, measure_store, on_measured, call);
}

const struct route metrics_routes[] = {
    {"GET", "/metrics", "Get metrics for Prometheus", handle_metrics, .role = ROLE_READ,
     .answer = "Metrics", .media_type = MEDIA_METRICS, .scoping = SCOPING_FILTERED},
    {0},
};
