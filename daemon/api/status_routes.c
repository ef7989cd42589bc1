/* The daemon as a whole: /health, /ready, /caller and /status. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/health.h"
#include "common/json.h"
#include "common/label_selector.h"
#include "common/text.h"
#include "common/timer.h"
#include "config.h"
#include "pipeline/render.h"

enum { SECONDS_UNTIL_UNREADY = 5 };

/* A call of /ready that waits for the store. */
struct probe {
    LIST_ENTRY(probe) link;
    struct call *call;
    struct event *deadline;
};

static void handle_health(struct call *call)
{
    AUTO_JSON json_t *health =
        json_pack("{sb ss sI}", "ok", true, "version", PACKAGE_VERSION, "uptime_seconds",
                  (json_int_t)(clock_monotonic() - api_of(call)->started));

    call_answer(call, HTTP_OK, health);
}

static void handle_caller(struct call *call)
{
    AUTO_FREE char *scope = call->scope ? label_selector_format(call->scope) : NULL;
    AUTO_JSON json_t *caller = json_pack("{ss ss ss*}", "name", call->caller_name, "role",
                                         role_names[call->role], "scope", scope);

    call_answer(call, HTTP_OK, caller);
}

static void probe_work(struct transaction *transaction, void *context)
{
    (void)context;
    transaction_probe(transaction);
}

static void answer_probe(struct probe *probe, const struct error *error)
{
    if (error)
        call_fail(probe->call, error);
    else
        call_answer_text(probe->call, HTTP_OK, MEDIA_JSON, "{\"ready\":true}\n");
    LIST_REMOVE(probe, link);
    event_free(probe->deadline);
    free(probe);
}

EVENT_CALLBACK(on_probe_late)
{
    struct error error;

    error_set(&error, ERROR_TRANSIENT, "store_slow", "the store has not answered for %d seconds",
              SECONDS_UNTIL_UNREADY);
    error_hint(&error, "see whether its disk or server is overloaded, or something holds a lock");
    answer_probe(context, &error);
}

static void on_probed(void *context, const struct error *error)
{
    struct api *api = context;
    struct error unready;

    if (!error && !health_check(&unready))
        error = &unready;
    api->is_probing = false;
    for (struct probe *probe = LIST_FIRST(&api->probes), *next; probe; probe = next) {
        next = LIST_NEXT(probe, link);
        answer_probe(probe, error);
    }
}

/* Calls share one transaction, so that strangers cannot fill the store's queue. */
static void handle_ready(struct call *call)
{
    struct api *api = api_of(call);
    struct probe *probe = xmalloc(sizeof *probe);

    *probe = (struct probe){
        .call = call,
        .deadline = must_allocate(evtimer_new(call->server->loop, on_probe_late, probe))};
    LIST_INSERT_HEAD(&api->probes, probe, link);
    timer_start(probe->deadline, SECONDS_UNTIL_UNREADY);
    if (!api->is_probing)
        store_submit(api->store, probe_work, on_probed, api);
    api->is_probing = true;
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

static json_t *list_daemons(struct transaction *transaction, const struct daemon_entry *self)
{
    struct daemon_entries live = daemons_live(transaction, self);
    json_t *list = json_array();

    for (const struct daemon_entry *each = live.items; each < live.items + live.count; each++)
        json_array_append_new(
            list, json_pack("{ss so sI ss sI sb ss ss sb}", "id", each->id, "host",
                            json_lossy_string(each->host), "pid", (json_int_t)each->pid, "version",
                            each->version, "workers", (json_int_t)each->workers, "notifies",
                            each->notifies, "started_at", time_format_ms(each->started_at).text,
                            "seen_at", time_format_ms(each->seen_at).text, "self",
                            text_equal(each->id, self->id)));
    return list;
}

static json_t *summarize(struct transaction *transaction, const struct call *call)
{
    struct status_summary summary = status_summarize(transaction);
    json_t *answer = render_counts(transaction, &summary);

    add_total(json_child(answer, "pipelines"));
    json_object_set_new(answer, "store", json_string(transaction->driver->name));
    if (!call->scope)
        json_object_set_new(answer, "daemons", list_daemons(transaction, api_of(call)->self));
    json_object_update_new(answer, render_problems(transaction, &summary));
    return answer;
}

static void on_summarized(void *context, json_t *summary, const struct error *error)
{
    struct call *call = context;

    if (error) {
        call_fail(call, error);
        return;
    }
    AUTO_JSON json_t *status = json_pack("{ss ss so*}", "version", PACKAGE_VERSION, "started_at",
                                         time_format_ms(api_of(call)->self->started_at).text,
                                         "workers", call->scope ? NULL : workers_answer(call));

    json_object_update(status, summary);
    json_object_set_new(status, "troubles", call->scope ? json_array() : health_list());
    if (!call->scope)
        folder_watch_list_problems(api_of(call)->folder_watch, json_at(status, "troubles"));
    call_answer(call, HTTP_OK, status);
}

static void handle_status(struct call *call)
{
    handler_submit(call, summarize, on_summarized, call);
}

const struct route status_routes[] = {
    {"GET", "/health", "Check that the daemon is up", handle_health, .role = ROLE_ANYONE,
     .answer = "Health", .for_probes = true},
    {"GET", "/ready", "Check that the daemon and its store work", handle_ready, .role = ROLE_READ,
     .answer = "Readiness", .scoping = SCOPING_NEEDLESS, .for_probes = true},
    {"GET", "/status", "List what is running, failing and stale", handle_status, .role = ROLE_READ,
     .answer = "Status", .scoping = SCOPING_FILTERED},
    {"GET", "/caller", "Get the caller's name and role", handle_caller, .role = ROLE_READ,
     .answer = "Caller", .scoping = SCOPING_NEEDLESS},
    {0},
};
