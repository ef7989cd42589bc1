#include "scheduler/runner.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "engine/pipeline.h"
#include "scheduler/outcome.h"
#include "scheduler/steps.h"

enum {
    SHORT_JOB = 3, /* seconds within which a job that is not heavy should end, or store something */
    MOST_LOGS_IN_A_REPORT = 100,
    MOST_WARNINGS = 20,
    SETTLED_SECONDS = 5,
    /* No run is endless, so one that hangs is found out. A stopped sync loses nothing. */
    LONGEST_SYNC = 10 * MINUTE,
    LONGEST_OTHER = HOUR,
    LONGEST_ATTENDED = DAY,
};

/* Long enough that a poll which finds nothing is stored by a single report. */
static const double REPORT_DELAY = 0.4;
static const double REPORT_RETRY = 1;

static void send_report(struct runner *runner);

json_t *runner_ticket(const struct runner *runner)
{
    return json_pack("{sI sI sI}", "id", (json_int_t)json_int_or(runner->job, "id", 0), "epoch",
                     (json_int_t)json_int_or(runner->job, "epoch", 0), "pushed",
                     (json_int_t)runner->delivery.pushed);
}

static void runner_free(struct runner *runner)
{
    TAILQ_REMOVE(&runner->crew->runners, runner, link);
    event_active(runner->crew->wake, 0, 0);
    event_free(runner->report_timer);
    delivery_release(&runner->delivery);
    json_decref(runner->job);
    json_decref(runner->options);
    json_decref(runner->request);
    json_decref(runner->report);
    json_decref(runner->eof);
    json_decref(runner->commits);
    json_decref(runner->warnings);
    free(runner->stuck_on);
    free(runner);
}

static void release_client(struct runner *runner)
{
    struct task_observer client = runner->client;

    runner->client = (struct task_observer){0};
    if (client.done)
        client.done(client.context, runner->eof);
}

/* If the last report is given up, the lease runs out and the job is run again. */
static void on_reported(void *context, json_t *result, const struct error *error)
{
    struct runner *runner = context;
    bool last = json_object_get(runner->submitted, "eof");

    (void)result;
    if (error)
        log_write(LOG_ERROR, json_pack("{ss*}", "pipeline", json_text(runner->job, "pipeline_id")),
                  "cannot record a job's progress: %s", error->message);
    if (last || (error && runner->ended))
        release_client(runner);
    if (error && store_failure_is_transient(error) && !runner->crew->draining) {
        timer_start(runner->report_timer, REPORT_RETRY);
        return;
    }
    json_decref(runner->submitted);
    runner->submitted = NULL;
    if (last)
        runner_free(runner);
    else if (runner->ended)
        send_report(runner);
    else if (runner->has_news)
        timer_start(runner->report_timer, REPORT_DELAY);
}

static void submit_report(struct runner *runner)
{
    store_submit(runner->crew->store, steps_report, json_incref(runner->submitted), on_reported,
                 runner);
}

/* Such a run never ends by itself, and does little once it has loaded. */
static bool is_listening(const struct runner *runner)
{
    const json_t *config =
        pipeline_config(json_object_get(runner->request, "pipeline"), SIDE_SOURCE);
    const json_t *source = json_at(runner->report, "progress.source");

    return json_flag_or(config, "websocket", false) && json_flag_or(source, "loaded", false) &&
           json_flag_or(json_object_get(source, "job"), "done", true);
}

static bool has_outlasted_a_short_job(const struct runner *runner)
{
    return runner->started > 0 && clock_monotonic() - runner->started > SHORT_JOB;
}

/* What only the runner can tell of how the run is going; see steps.h. */
static json_t *assess(const struct runner *runner)
{
    bool progressed = runner->state_moved && runner->has_records, listening = is_listening(runner);
    bool lasted = clock_monotonic() - runner->started > SETTLED_SECONDS;
    bool untroubled = !json_is_string(json_at(runner->report, "progress.source.waiting_on")) &&
                      (lasted || !json_int_or(runner->job, "attempts", 0));

    return json_pack("{sb sb sb sb sb sb sI}", "opened", runner->opened, "slow",
                     has_outlasted_a_short_job(runner), "ran", runner->request != NULL,
                     "progressed", progressed, "settled",
                     (progressed && lasted) || (listening && untroubled), "listening", listening,
                     "acknowledged", (json_int_t)runner->delivery.acknowledged);
}

/* A config is saved only over the one that the run knows, so it must know what it has saved. */
static void adopt_configs(struct runner *runner, const json_t *configs)
{
    if (!configs)
        return;

    json_t *pipeline = json_deep_copy(json_object_get(runner->request, "pipeline"));

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        json_object_update_new(pipeline_config(pipeline, side),
                               json_deep_copy(json_object_get(configs, side_name(side))));
    json_object_set_new(runner->request, "pipeline", pipeline);
}

static void send_report(struct runner *runner)
{
    json_t *report = runner->report, *request = runner->request;

    if (runner->submitted)
        return;
    json_object_update_new(report, runner_ticket(runner));
    json_object_update_new(report, assess(runner));
    json_object_update_new(report,
                           json_pack("{sO* sO* sO* sO* sO*}", "eof", runner->eof, "sent",
                                     json_object_get(request, "pipeline"), "run_id",
                                     json_object_get(request, "run_id"), "retry_streams",
                                     json_object_get(request, "retry_streams"), "preliminary",
                                     json_object_get(request, "preliminary")));
    if (runner->ended)
        json_object_set(report, "warnings", runner->warnings);
    json_object_set(report, "commits", runner->commits);
    adopt_configs(runner, json_object_get(report, "configs"));
    runner->listening |= json_flag_or(report, "listening", false);
    if (runner->listening)
        json_object_del(runner->job, "heavy");
    runner->report = json_pack("{s[]}", "logs");
    runner->submitted = report;
    runner->has_news = false;
    event_del(runner->report_timer);
    submit_report(runner);
}

EVENT_CALLBACK(on_report_due)
{
    struct runner *runner = context;

    if (runner->submitted)
        submit_report(runner);
    else
        send_report(runner);
}

static void note_state(struct runner *runner, json_t *state)
{
    if (!json_is_object(state))
        return;
    json_object_set(runner->report, "state", state);
    runner->state_moved |=
        !json_equal(json_object_get(state, "source"), json_at(runner->request, "state.source"));
}

static void note_commits(struct runner *runner, const json_t *commits)
{
    json_t *count = json_object_get(commits, "count");

    json_object_set(runner->report, "destination_id", json_object_get(commits, "destination_id"));
    if (!count)
        return;
    runner->opened = true;
    if (!runner->commits)
        json_object_set(runner->report, "commits_found", count);
    json_decref(runner->commits);
    runner->commits = json_incref(count);
}

static int64_t record_count(const json_t *progress)
{
    return json_int_or(json_object_get(progress, "derived"), "total_record_count", 0);
}

static void note_progress(struct runner *runner, json_t *progress)
{
    json_object_set(runner->report, "progress", progress);
    runner->opened |= json_object_get(progress, "source") != NULL;
    runner->has_records |= record_count(progress) > runner->records_before;
}

static void note_log(struct runner *runner, json_t *line)
{
    json_t *logs = json_object_get(runner->report, "logs");
    const json_t *data = json_object_get(line, "data");
    struct error warning;

    if (json_array_size(logs) < MOST_LOGS_IN_A_REPORT)
        json_array_append(logs, line);
    /* A connector that is a program may log any `data`. */
    if (text_equal(json_text(line, "level"), log_level_name(LOG_WARN)) && json_text(data, "code") &&
        json_text(data, "message") && json_array_size(runner->warnings) < MOST_WARNINGS) {
        error_from_json(&warning, data);
        json_array_append_new(runner->warnings, error_show(&warning));
    }
}

static void note_trouble(struct runner *runner, const json_t *progress)
{
    const char *trouble = json_string_value(json_at(progress, "source.waiting_on"));
    bool stuck = trouble && !runner->has_records;

    if (stuck && !runner->stuck_on)
        event_active(runner->crew->wake, 0, 0);
    free(runner->stuck_on);
    runner->stuck_on = stuck ? xstrdup(trouble) : NULL;
}

/* Its retries were cut short, and they would else start again at once and never be reported. */
static void fail_if_stuck(const struct runner *runner, json_t *eof)
{
    struct error error;

    if (!runner->gave_way || !runner->stuck_on || json_object_get(eof, "error"))
        return;
    error_set(&error, ERROR_TRANSIENT, "source_failing", "%s", runner->stuck_on);
    json_object_update_new(eof, outcome_eof(&error));
}

static void tell_client(const struct runner *runner, const char *type, json_t *payload)
{
    if (!runner->client.message)
        return;

    AUTO_JSON json_t *shown =
        text_equal(type, "control")
            ? control_redact(payload, json_object_get(runner->request, "pipeline"))
            : json_incref(payload);

    runner->client.message(runner->client.context, type, shown);
}

static void on_message(void *context, const char *type, json_t *payload)
{
    struct runner *runner = context;

    if (text_equal(type, "commits")) {
        note_commits(runner, payload);
        return;
    }
    if (text_equal(type, "ack")) {
        delivery_acknowledge(&runner->delivery, json_int_or(payload, "sequence", 0));
    } else if (text_equal(type, "checkpoint")) {
        note_state(runner, payload);
    } else if (text_equal(type, "progress")) {
        note_progress(runner, payload);
        note_trouble(runner, payload);
    } else if (text_equal(type, "control")) {
        json_object_set(json_child(runner->report, "configs"), side_name(control_side(payload)),
                        control_config(payload));
    } else if (text_equal(type, "log")) {
        note_log(runner, payload);
    }
    if (!runner->has_news && !runner->submitted)
        timer_start(runner->report_timer, REPORT_DELAY);
    runner->has_news = true;
    tell_client(runner, type, payload);
}

static void add_to(json_t *totals, const char *key, double more)
{
    json_object_set_new(totals, key, json_real(json_number_or(totals, key, 0) + more));
}

static void count_run(const struct runner *runner, const json_t *eof)
{
    const json_t *progress = json_object_get(eof, "request_progress");
    const char *kind = json_text_or(runner->job, "kind", "");
    json_t *totals = runner->crew->totals;

    add_to(json_child(totals, "runs"), kind, 1);
    add_to(json_child(totals, "failures"), kind, json_object_get(eof, "error") != NULL);
    add_to(json_child(totals, "seconds"), kind, clock_monotonic() - runner->started);
    add_to(totals, "records", (double)record_count(progress));
    add_to(totals, "requests", json_number_value(json_at(progress, "source.requests")));
    add_to(totals, "throttled", json_number_value(json_at(progress, "source.throttled")));
}

static void on_run_ended(void *context, json_t *eof)
{
    struct runner *runner = context;

    runner->task = NULL;
    delivery_close(&runner->delivery);
    runner->ended = true;
    runner->eof = json_incref(eof);
    fail_if_stuck(runner, eof);
    note_state(runner, json_object_get(eof, "ending_state"));
    note_progress(runner, json_object_get(eof, "run_progress"));
    if (runner->request)
        count_run(runner, eof);
    send_report(runner);
}

void runner_fail(struct runner *runner, const struct error *error)
{
    AUTO_JSON json_t *eof = outcome_eof(error);

    if (!runner->ended)
        on_run_ended(runner, eof);
}

static void start_task(struct runner *runner, json_t *request)
{
    bool syncs = text_equal(json_text(request, "operation"), "sync");
    double longest = syncs ? LONGEST_SYNC : LONGEST_OTHER;
    const json_t *earlier = json_at(request, "state.sync_run");

    runner->request = json_incref(request);
    json_object_update(request, runner->options);
    json_object_update_new(request,
                           json_pack("{sf sb sb}", "lease", runner->crew->patience, "tells_commits",
                                     true, "impatient",
                                     !runner->options && !json_int_or(runner->job, "attempts", 0)));
    if (text_equal(json_text_or(request, "run_id", ""), json_text(earlier, "run_id")))
        runner->records_before = record_count(json_object_get(earlier, "progress"));
    runner->task =
        task_start(runner->crew->pool, request, runner->options ? LONGEST_ATTENDED : longest,
                   &(struct task_observer){on_message, on_run_ended, runner});
    if (syncs)
        delivery_open(&runner->delivery, runner->task, runner->job);
}

static void on_begun(void *context, json_t *result, const struct error *error)
{
    struct runner *runner = context;

    runner->beginning = false;
    if (error || runner->stopped)
        runner_fail(runner, error);
    else if (json_object_get(result, "eof"))
        on_run_ended(runner, json_object_get(result, "eof"));
    else
        start_task(runner, json_object_get(result, "request"));
    if (json_flag_or(result, "has_events", false))
        delivery_continue(&runner->delivery);
}

struct runner *runner_new(struct crew *crew, json_t *options, const struct task_observer *client)
{
    struct runner *runner = xmalloc(sizeof *runner);

    *runner = (struct runner){
        .crew = crew,
        .options = json_incref(options),
        .client = client ? *client : (struct task_observer){0},
        .report = json_pack("{s[]}", "logs"),
        .warnings = json_array(),
        .report_timer = must_allocate(evtimer_new(crew->loop, on_report_due, runner)),
    };
    delivery_init(&runner->delivery, crew->loop, crew->store);
    TAILQ_INSERT_TAIL(&crew->runners, runner, link);
    return runner;
}

void runner_start(struct runner *runner, json_t *job)
{
    json_decref(runner->job);
    runner->job = json_incref(job);
    runner->started = clock_monotonic();
    runner->beginning = true;
    store_submit(runner->crew->store, steps_begin, runner_ticket(runner), on_begun, runner);
}

void runner_stop(struct runner *runner)
{
    runner->stopped = true;
    delivery_close(&runner->delivery);
    if (runner->task)
        task_stop(runner->task);
    else if (runner->job && !runner->beginning)
        runner_fail(runner, NULL);
}

/* An attended job is never stopped for others. */
static bool may_give_way(const struct runner *runner)
{
    return runner->task && !runner->options;
}

bool runner_yield(struct runner *runner, double time_slice)
{
    if (!may_give_way(runner) || !text_equal(json_text(runner->job, "kind"), "sync") ||
        (clock_monotonic() - runner->started < time_slice && !runner->stuck_on))
        return false;
    runner->gave_way = true;
    runner_stop(runner);
    return true;
}

/* Short jobs that hang would fill the workers kept for short jobs. They come back as heavy ones. */
bool runner_evict(struct runner *runner)
{
    if (!may_give_way(runner) || !has_outlasted_a_short_job(runner) ||
        json_int_or(runner->job, "heavy", 0) || runner->has_records || runner->listening)
        return false;
    runner->gave_way = true;
    /* A worker that waits for its destination does not see a stop. */
    task_evict(runner->task, SHORT_JOB);
    runner_stop(runner);
    return true;
}

void runner_abandon(struct runner *runner)
{
    if (runner->task)
        task_kill(runner->task, "was killed, because its job was deleted or taken over");
    runner_stop(runner);
}

void runner_hold(struct runner *runner, bool held)
{
    if (runner->task)
        task_hold(runner->task, held);
}
