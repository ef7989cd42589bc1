/* The daemon as a whole: /health, /ready, /caller and /status. */
#include "api/routes.h"

#include "api/status_summary.h"
#include "api/view.h"
#include "common/clock.h"
#include "common/health.h"
#include "common/json.h"
#include "common/timer.h"
#include "config.h"
#include "scheduler/copy_status.h"
#include "store/jobs.h"
#include "store/pipelines.h"

enum { MOST_FAILING_LISTED = 20, SECONDS_UNTIL_UNREADY = 5 };

struct probe {
    struct call *call; /* NULL once it is answered */
    struct event *deadline;
};

static void handle_health(struct call *call)
{
    AUTO_JSON json_t *health =
        json_pack("{sb ss sI}", "ok", true, "version", PACKAGE_VERSION, "uptime_seconds",
                  (json_int_t)(clock_monotonic() - call->api->started));

    call_answer(call, HTTP_OK, health);
}

static void handle_caller(struct call *call)
{
    AUTO_JSON json_t *caller = json_pack("{ss ss}", "name", json_text(call->arguments, "caller"),
                                         "role", role_names[call->role]);

    call_answer(call, HTTP_OK, caller);
}

/* Only a write shows that the store takes writes. It makes at most one a second. */
static json_t *status_probe(struct transaction *transaction, json_t *arguments)
{
    (void)arguments;
    transaction_rows(transaction, "UPDATE pipelines SET actor = actor WHERE id = ''", NULL);
    transaction_rows(
        transaction,
        "INSERT INTO settings VALUES ('probed_at', $second) ON CONFLICT (name)"
        " DO UPDATE SET value = excluded.value WHERE settings.value <> excluded.value",
        json_pack("{so}", "second", json_sprintf("%lld", (long long)transaction->now / 1000)));
    return json_pack("{sb}", "ready", true);
}

EVENT_CALLBACK(on_probe_late)
{
    struct probe *probe = context;
    struct error error;

    error_set(&error, ERROR_TRANSIENT, "store_slow", "the store has not answered for %d seconds",
              SECONDS_UNTIL_UNREADY);
    error_hint(&error, "see whether its disk or server is overloaded, or something holds a lock");
    call_fail(probe->call, &error);
    probe->call = NULL;
}

static void on_probed(void *context, json_t *result, const struct error *error)
{
    struct probe *probe = context;
    struct error trouble;

    if (!error && !health_check(&trouble))
        error = &trouble;
    if (probe->call && error)
        call_fail(probe->call, error);
    else if (probe->call)
        call_answer(probe->call, HTTP_OK, result);
    event_free(probe->deadline);
    free(probe);
}

static void handle_ready(struct call *call)
{
    struct probe *probe = xmalloc(sizeof *probe);

    *probe =
        (struct probe){call, must_allocate(evtimer_new(call->api->loop, on_probe_late, probe))};
    timer_start(probe->deadline, SECONDS_UNTIL_UNREADY);
    store_submit(call->api->store, call->route->work, json_object(), on_probed, probe);
}

static void add_total(json_t *counts)
{
    json_int_t total = 0;
    const char *key;
    json_t *each;

    json_object_foreach (counts, key, each)
        total += json_integer_value(each);
    json_object_set_new(counts, "total", json_integer(total));
}

/* Consumes `value`, and lists nothing if it is NULL. */
static void list_if_any(json_t *list, const json_t *pipeline, const char *key, json_t *value)
{
    if (value)
        json_array_append_new(
            list, json_pack("{sO sO}", "id", json_object_get(pipeline, "id"), key, value));
    json_decref(value);
}

static json_t *status_survey(struct transaction *transaction, json_t *arguments)
{
    json_t *troubled = pipelines_troubled(transaction), *pipeline;
    json_t *survey = survey_counts(transaction, troubled);
    json_t *failing = json_array(), *stale = json_array();
    json_t *warned = json_array(), *drifted = json_array();
    const json_t *jobs = json_integer_value(json_at(survey, "problems.stale"))
                             ? jobs_all_current(transaction)
                             : NULL;
    size_t i;

    (void)arguments;
    json_array_foreach (troubled, i, pipeline) {
        if (json_array_size(failing) < MOST_FAILING_LISTED && json_int_or(pipeline, "failing", 0))
            json_array_append_new(failing,
                                  view_columns(pipeline, "id status failing_since last_error"));
        if (json_int_or(pipeline, "stale", 0))
            json_array_append_new(stale,
                                  survey_stale(transaction, pipeline,
                                               json_object_get(jobs, json_text(pipeline, "id"))));
        list_if_any(warned, pipeline, "warning", survey_warning(pipeline, transaction->now));
        list_if_any(drifted, pipeline, "drift", health_drift(pipeline));
    }
    add_total(json_child(survey, "pipelines"));
    json_object_update_new(survey, json_pack("{ss so so so so}", "store", transaction->driver->name,
                                             "failing", failing, "stale", stale, "warned", warned,
                                             "drifted", drifted));
    return survey;
}

static void on_surveyed(void *context, json_t *survey, const struct error *error)
{
    struct call *call = context;

    if (error) {
        call_fail(call, error);
        return;
    }
    AUTO_JSON json_t *status =
        json_pack("{ss ss so}", "version", PACKAGE_VERSION, "started_at",
                  time_format_ms(call->api->started_ms).text, "workers", survey_workers(call->api));

    json_object_update(status, survey);
    json_object_set_new(status, "troubles", health_list());
    call_answer(call, HTTP_OK, status);
}

static void handle_status(struct call *call)
{
    call_submit(call, call->route->work, on_surveyed);
}

const struct route status_routes[] = {
    {"GET", "/health", "Whether the daemon is up", handle_health, .role = ROLE_ANYONE,
     .answer = "Health"},
    {"GET", "/ready", "Whether it can serve requests", handle_ready, status_probe,
     .role = ROLE_READ, .answer = "Readiness"},
    {"GET", "/status", "What is running, failing and stale", handle_status, status_survey,
     .role = ROLE_READ, .answer = "Status"},
    {"GET", "/caller", "The caller's name and role", handle_caller, .role = ROLE_READ,
     .answer = "Caller"},
    {0},
};
