#include "scheduler/runner.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "engine/secrets.h"
#include "store/states.h"
#include "workflows/commands.h"

#include <assert.h>

enum {
    SETTLED_SECONDS = 5,
    CLIENT_TIME_LIMIT = DAY,
};

/* Long enough that a poll which finds nothing is stored by a single report. */
static const double REPORT_DELAY = 0.4;
static const double REPORT_RETRY = 1;

static void send_report(struct runner *runner);

static void drop_submitted_report(struct runner *runner)
{
    run_report_free((struct run_report *)runner->submitted.report.run);
    runner->submitted.report.run = NULL;
}

static void runner_free(struct runner *runner)
{
    TAILQ_REMOVE(&runner->runners->all, runner, link);
    event_active(runner->runners->job_ended, 0, 0);
    event_free(runner->report_timer);
    delivery_release(&runner->delivery);
    run_report_free(runner->report);
    json_decref(runner->eof);
    free(runner->stuck_on);
    arena_release(&runner->arena);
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
static void on_reported(void *context, const struct error *error)
{
    struct runner *runner = context;
    bool was_last = runner->submitted.report.run->has_ended;

    if (error)
        log_error(LOG_ERROR, runner->ticket.pipeline_id, "cannot record a job's progress", error);
    if (was_last || (error && runner->state == RUNNER_ENDED))
        release_client(runner);
    if (error && store_failure_is_transient(error) && !runner->runners->is_draining) {
        timer_start(runner->report_timer, REPORT_RETRY);
        return;
    }
    if (was_last && runner->submitted.report.run->status.probe_cursor)
        probes_adopt(runner->runners->probes, runner->ticket.pipeline_id);
    drop_submitted_report(runner);
    if (was_last)
        runner_free(runner);
    else if (runner->state == RUNNER_ENDED)
        send_report(runner);
    else if (runner->has_news)
        timer_start(runner->report_timer, REPORT_DELAY);
}

static void report_work(struct transaction *transaction, void *context)
{
    const struct runner *runner = context;

    job_run_report(transaction, runner->ticket, runner->submitted.report);
}

static void submit_report(struct runner *runner)
{
    store_submit_step(runner->runners->store, runner->ticket.pipeline_id,
                      runner->submitted.report.run->totals.acknowledged
                          ? job_acknowledgement_lookups
                          : job_report_lookups,
                      report_work, on_reported, runner);
}

double runner_seconds(const struct runner *runner)
{
    return runner->started > 0 ? clock_monotonic() - runner->started : 0;
}

static bool has_settled(const struct runner *runner, const struct run_report *run)
{
    bool has_lasted = runner_seconds(runner) > SETTLED_SECONDS;

    return (has_lasted && run_report_has_progressed(run)) ||
           (run->status.is_listening && !run->status.waiting_on &&
            (has_lasted || !runner->failures));
}

/* A config is saved only over the one that the run knows, so the runner notes what it has saved. */
static void adopt_configs(struct runner *runner, json_t *const configs[2])
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        if (!configs[side])
            continue;
        runner->request.pipeline =
            arena_own(&runner->arena, json_deep_copy(runner->request.pipeline));
        json_object_update_new(pipeline_config(runner->request.pipeline, side),
                               json_deep_copy(configs[side]));
    }
}

static void send_report(struct runner *runner)
{
    if (runner->submitted.report.run)
        return;

    const struct run_report *run = run_report_split(&runner->report);

    runner->submitted.request = runner->request;
    runner->submitted.report = (struct job_report){
        .request = runner->has_run ? &runner->submitted.request : NULL,
        .run = run,
        .may_have_run = runner->has_run,
        .is_slow = runner_seconds(runner) > SHORT_JOB && (!runner->request.lane || run->error),
        .has_settled = has_settled(runner, run),
    };
    adopt_configs(runner, run->configs);
    runner->is_listening |= run->status.is_listening;
    runner->is_long &= !runner->is_listening;
    runner->has_news = false;
    event_del(runner->report_timer);
    submit_report(runner);
}

EVENT_CALLBACK(on_report_due)
{
    struct runner *runner = context;

    if (runner->submitted.report.run)
        submit_report(runner);
    else
        send_report(runner);
}

static void note_whether_stuck(struct runner *runner)
{
    const char *cause =
        runner->report->totals.has_records ? NULL : runner->report->status.waiting_on;

    if (cause && !runner->stuck_on)
        event_active(runner->runners->wake, 0, 0);
    free(runner->stuck_on);
    runner->stuck_on = cause ? xmalloc(sizeof *runner->stuck_on) : NULL;
    if (cause && !run_status_retrying(runner->report->status.json, runner->stuck_on))
        error_set(runner->stuck_on, ERROR_TRANSIENT, "source_failing", "%s", cause);
}

static void tell_client(const struct runner *runner, const char *type, json_t *payload)
{
    if (!runner->client.message)
        return;

    AUTO_JSON json_t *shown = text_equal(type, "control")
                                  ? control_redact(payload, runner->request.pipeline)
                                  : json_incref(payload);

    runner->client.message(runner->client.context, type, shown);
}

static void note_acknowledgement(struct runner *runner)
{
    /* From now on it can give way; see turns.h. */
    if (runner->acknowledged_at == 0 && runner->runners->others_wait && !runner->request.lane)
        event_active(runner->runners->wake, 0, 0);
    runner->acknowledged_at = clock_monotonic();
}

/* A load that a shared run has found to be needed goes on in a worker of its own. */
static void stop_if_shared_load(struct runner *runner)
{
    const struct run_status *status = &runner->report->status;

    if (runner->request.lane && status->tells_load && !status->is_loaded)
        runner_stop(runner);
}

static void on_message(void *context, const char *type, json_t *payload)
{
    struct runner *runner = context;

    run_report_add(runner->report, &runner->request, type, payload);
    /* Each commit sends one, and they can wait for other news. */
    if (text_equal(type, "commits"))
        return;
    if (text_equal(type, "refreshed")) {
        note_acknowledgement(runner);
        refresh_relay_answer(&runner->refreshes, payload);
        return;
    }
    if (text_equal(type, "ack")) {
        note_acknowledgement(runner);
        delivery_acknowledge(&runner->delivery, runner->report->totals.acknowledged);
    }
    if (text_equal(type, "progress")) {
        note_whether_stuck(runner);
        stop_if_shared_load(runner);
    }
    if (!runner->has_news && !runner->submitted.report.run)
        timer_start(runner->report_timer, REPORT_DELAY);
    runner->has_news = true;
    tell_client(runner, type, payload);
}

static void count_run(const struct runner *runner)
{
    struct job_totals *totals = &runner->runners->totals;
    const struct run_report *run = runner->report;
    size_t kind = 0;

    while (job_kinds[kind] != runner->kind)
        kind++;
    assert(kind < JOB_KIND_LIMIT);
    totals->by_kind[kind].runs++;
    totals->by_kind[kind].failures += run->error != NULL;
    totals->by_kind[kind].seconds += runner_seconds(runner);
    totals->records += run->totals.records;
    totals->requests += run->totals.requests;
    totals->throttled += run->totals.throttled;
}

static void on_run_ended(void *context, json_t *eof)
{
    struct runner *runner = context;

    assert(runner->state != RUNNER_ENDED);
    runner->state = RUNNER_ENDED;
    runner->task = NULL;
    runner->eof = json_incref(eof);
    delivery_close(&runner->delivery);
    refresh_relay_close(&runner->refreshes);
    run_report_add(runner->report, &runner->request, "eof", eof);
    /*
     * We preempted this run while it was retrying its source. Record a failure, so that the job
     * backs off and the operator sees the error.
     */
    if (runner->was_preempted && runner->stuck_on && !runner->report->error)
        run_report_add(runner->report, NULL, "eof",
                       arena_own(&runner->arena, run_eof_of(runner->stuck_on)));
    if (runner->has_run)
        count_run(runner);
    send_report(runner);
}

/* Ends a job that has no run. Consumes `eof`. */
static void end_without_run(struct runner *runner, json_t *eof)
{
    on_run_ended(runner, arena_own(&runner->arena, eof));
}

static void start_task(struct runner *runner, const struct job_beginning *beginning)
{
    struct run_request *request = &runner->request;

    *request = run_request_copy(&beginning->request, &runner->arena);
    request->lease = runner->runners->patience;
    request->tells_commits = true;
    request->short_waits = !runner->has_client && !runner->failures;
    runner->state = RUNNER_RUNNING;
    runner->has_run = true;
    runner->task = task_start(runner->runners->pool, request,
                              runner->has_client ? CLIENT_TIME_LIMIT : runner->kind->time_limit,
                              &(struct task_observer){on_message, on_run_ended, runner});
    if (request->operation != OPERATION_SYNC)
        return;
    delivery_open(&runner->delivery, runner->task, runner->ticket, request->lane != NULL);
    refresh_relay_open(&runner->refreshes, runner->runners->store, runner->ticket.pipeline_id,
                       runner->task);
    if (beginning->has_refreshes)
        refresh_relay_continue(&runner->refreshes);
    if (beginning->start == START_RUN_WITH_EVENTS)
        delivery_continue(&runner->delivery);
}

static void go_on_from(struct runner *runner, const struct job_beginning *beginning)
{
    if (runner->is_stopped || beginning->start == START_STOPPED)
        end_without_run(runner, run_eof_of(NULL));
    else if (beginning->start == START_NEEDLESS)
        end_without_run(runner, run_eof_of_success());
    else
        start_task(runner, beginning);
}

static void begin_work(struct transaction *transaction, void *context)
{
    struct runner *runner = context;

    runner->submitted.beginning.request = runner->request;
    job_run_begin(transaction, runner->ticket, &runner->submitted.beginning);
}

static void on_begun(void *context, const struct error *error)
{
    struct runner *runner = context;

    if (error)
        end_without_run(runner, run_eof_of(error));
    else
        go_on_from(runner, &runner->submitted.beginning);
}

struct runner *runner_new(struct runners *runners, const char *pipeline_id,
                          const struct job_kind *kind)
{
    struct runner *runner = xmalloc(sizeof *runner);

    *runner = (struct runner){
        .runners = runners,
        .kind = kind,
        .is_stopped = runners->is_draining,
        .report = run_report_new(),
        .report_timer = must_allocate(evtimer_new(runners->loop, on_report_due, runner)),
    };
    runner->ticket.pipeline_id = arena_text(&runner->arena, pipeline_id);
    delivery_init(&runner->delivery, runners->loop, runners->store);
    TAILQ_INSERT_TAIL(&runners->all, runner, link);
    return runner;
}

static void add_work(struct transaction *transaction, void *context)
{
    struct runner *runner = context;
    struct pipeline_state *state = states_require(transaction, runner->ticket.pipeline_id);
    struct lease lease = runner->runners->lease;

    if (!state)
        return;

    const struct job *job = workflow_add_client_job(state, runner->kind, lease.owner, lease.ms);

    states_save(transaction, state);
    runner->submitted.job_id = job->id;
}

static void on_added(void *context, const struct error *error)
{
    struct runner *runner = context;

    runner->state = RUNNER_QUEUED;
    runner->ticket.id = error ? 0 : runner->submitted.job_id;
    event_active(runner->runners->wake, 0, 0);
    if (error || runner->is_stopped)
        end_without_run(runner, run_eof_of(error));
}

void runner_add_client_job(struct runner *runner, const struct run_request *options,
                           const struct task_observer *client)
{
    runner->has_client = true;
    runner->client = *client;
    runner->request = run_request_copy(options, &runner->arena);
    store_submit(runner->runners->store, add_work, on_added, runner);
}

void runner_start(struct runner *runner, const struct job *job,
                  const struct job_beginning *beginning)
{
    assert(runner->state == (runner->has_client ? RUNNER_QUEUED : RUNNER_NEW));
    runner->state = RUNNER_BEGINNING;
    runner->ticket.id = job->id;
    runner->ticket.epoch = job->epoch;
    runner->failures = job->failures;
    runner->is_long = job->is_long;
    runner->started = clock_monotonic();
    if (beginning)
        go_on_from(runner, beginning);
    else
        store_submit_step(runner->runners->store, runner->ticket.pipeline_id, job_begin_lookups,
                          begin_work, on_begun, runner);
}

void runner_stop(struct runner *runner)
{
    runner->is_stopped = true;
    delivery_close(&runner->delivery);
    refresh_relay_close(&runner->refreshes);
    if (runner->state == RUNNER_RUNNING)
        task_stop(runner->task);
    else if (runner->state == RUNNER_QUEUED)
        end_without_run(runner, run_eof_of(NULL));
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
