#include "scheduler/steps.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/run_progress.h"
#include "scheduler/configs.h"
#include "scheduler/copy_status.h"
#include "scheduler/former.h"
#include "scheduler/lifecycle.h"
#include "scheduler/outcome.h"
#include "scheduler/relist.h"
#include "scheduler/restore.h"
#include "scheduler/takeover.h"
#include "store/checkpoints.h"
#include "store/inbox.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/leftovers.h"
#include "store/pipelines.h"
#include "store/samples.h"

#include <sys/param.h>

/* Seconds for which a run waits for another webhook, so that a stream of them shares it. */
enum { LINGER = 2 };

/* What a job may have to run before its own step. */
enum preliminary { PRELIMINARY_NONE, PRELIMINARY_RELEASE, PRELIMINARY_SOURCE_SETUP };

/* A held job, with its pipeline. */
struct holding {
    struct transaction *transaction;
    json_t *job, *pipeline;
    const char *id; /* the pipeline's */
    enum step step;
    bool steers; /* it is the workflow's own job, and no edit has superseded it */
};

static bool hold(struct holding *holding, struct transaction *transaction, json_t *ticket)
{
    json_t *job = jobs_held(transaction, ticket);
    json_t *pipeline = job ? pipelines_find(transaction, json_text(job, "pipeline_id")) : NULL;

    *holding = (struct holding){
        .transaction = transaction,
        .job = job,
        .pipeline = pipeline,
        .id = json_text(job, "pipeline_id"),
        .step = step_named(json_text(job, "kind")),
        .steers = !json_int_or(job, "attended", 0) &&
                  json_int_or(job, "generation", 0) == json_int_or(pipeline, "generation", 0),
    };
    return pipeline;
}

static void add_schedule(const struct holding *holding, json_t *request)
{
    const char *run_id = json_text(holding->pipeline, "run_id");
    AUTO_FREE char *new_id =
        xasprintf("run_%lld", (long long)json_int_or(holding->job, "epoch", 0));

    json_object_update_new(request,
                           json_pack("{sb sb ss sb}", "scheduled", true, "checkpoints", true,
                                     "run_id", run_id ? run_id : new_id, "retry_streams",
                                     json_int_or(holding->pipeline, "retry_streams", 0) != 0));
    json_object_set(request, "job", relist_begin(holding->transaction, holding->pipeline));
    if (json_int_or(holding->pipeline, "inbox_depth", 0))
        json_object_update_new(
            request, json_pack("{si sb}", "linger", LINGER, "pushed",
                               json_int_or(holding->job, "due_at", 0) > holding->transaction->now));
}

static enum preliminary preliminary_due(const struct holding *holding)
{
    if (!holding->steers || holding->step == STEP_SETUP)
        return PRELIMINARY_NONE;
    if (json_text(holding->pipeline, "former_document"))
        return PRELIMINARY_RELEASE;
    if (holding->step == STEP_SYNC &&
        json_int_or(holding->pipeline, "setup_retry_at", INT64_MAX) <= holding->transaction->now)
        return PRELIMINARY_SOURCE_SETUP;
    return PRELIMINARY_NONE;
}

static json_t *request_for(const struct holding *holding, enum preliminary preliminary)
{
    if (preliminary == PRELIMINARY_RELEASE)
        return former_release_request(holding->transaction, holding->pipeline);

    json_t *filled = configs_of(holding->transaction, holding->pipeline);

    if (preliminary == PRELIMINARY_SOURCE_SETUP)
        return json_pack("{ss ss sO*}", "operation", "setup", "only", "source", "pipeline", filled);

    json_t *request =
        json_pack("{sO sO* sb}", "operation", json_object_get(holding->job, "kind"), "pipeline",
                  filled, "drop_data", json_int_or(holding->pipeline, "drop_data", 0) != 0);

    if (holding->step == STEP_SYNC) {
        json_object_set(request, "state", checkpoints_state(holding->transaction, holding->id));
        if (!json_int_or(holding->job, "attended", 0))
            add_schedule(holding, request);
    }
    return request;
}

/* One that was never set up may still have the rows of an earlier pipeline with its id. */
static bool has_nothing_to_tear_down(const struct holding *holding)
{
    return holding->steers && holding->step == STEP_TEARDOWN &&
           !json_int_or(holding->pipeline, "set_up", 0) &&
           !json_int_or(holding->pipeline, "drop_data", 0);
}

json_t *steps_begin(struct transaction *transaction, json_t *ticket)
{
    struct holding holding;

    if (!hold(&holding, transaction, ticket) || json_int_or(holding.job, "interrupted", 0))
        return json_pack("{so}", "eof", outcome_eof(NULL));

    enum preliminary preliminary = preliminary_due(&holding);

    if (!preliminary && has_nothing_to_tear_down(&holding))
        return json_pack("{s{ss}}", "eof", "status", "succeeded");

    json_t *request = request_for(&holding, preliminary);

    json_set_nonzero(request, "preliminary", preliminary);
    takeover_identify(request, holding.pipeline, holding.job);
    return json_pack("{so sb}", "request", request, "has_events",
                     json_int_or(holding.pipeline, "inbox_depth", 0) > 0);
}

/* Whether the job was claimed since the destination's settings last changed. */
static bool has_present_destination(const struct holding *holding)
{
    return json_int_or(holding->job, "generation", 0) >=
           json_int_or(holding->pipeline, "reset_generation", 0);
}

static void save_checkpoint(const struct holding *holding, const json_t *report)
{
    json_t *state = json_object_get(report, "state"),
           *progress = json_object_get(report, "progress");

    /* A run that failed before its source spoke knows less than the one before it. */
    if (!json_object_get(progress, "source"))
        progress = NULL;
    if ((!state && !progress) || !has_present_destination(holding)) {
        samples_add(holding->transaction, holding->pipeline, 0);
        return;
    }
    int64_t records = checkpoints_save(holding->transaction, holding->id, state, progress);

    samples_add(holding->transaction, holding->pipeline, records);
    if (!progress)
        return;
    relist_note(holding->transaction, holding->pipeline, progress);

    /* A run from before an edit must not bring back the claim that the edit withdrew. */
    bool may_claim = json_int_or(holding->pipeline, "synced_through", 0) ||
                     json_int_or(holding->job, "generation", 0) >=
                         json_int_or(holding->pipeline, "generation", 0);

    health_note_progress(holding->pipeline, progress, holding->transaction->now);
    if (!may_claim)
        health_withdraw_claim(holding->pipeline);
    if (holding->steers)
        json_object_set(holding->pipeline, "run_id",
                        json_is_true(json_at(progress, "source.loaded"))
                            ? json_null()
                            : json_object_get(report, "run_id"));
}

static void save_findings(const struct holding *holding, const json_t *report)
{
    json_t *line;
    size_t i;

    json_array_foreach (json_object_get(report, "logs"), i, line) {
        enum log_level level = LOG_INFO;

        log_level_parse(json_text(line, "level"), &level);
        journal_add_log(holding->transaction, holding->id, level,
                        json_text_or(line, "message", ""));
    }
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        json_t *config = json_object_get(json_object_get(report, "configs"), side_name(side));

        if (config)
            configs_pin(holding->transaction, holding->pipeline, side,
                        json_object_get(report, "sent"), config);
    }
    if (json_object_get(report, "preliminary"))
        return;
    if (json_text(report, "destination_id") && has_present_destination(holding))
        former_note_arrival(holding->transaction, holding->pipeline,
                            json_text(report, "destination_id"));
    if (json_flag_or(report, "opened", false))
        takeover_confirm(holding->pipeline, holding->job);
    if (holding->step == STEP_SYNC)
        save_checkpoint(holding, report);
}

/* With NULL, clears it. */
static void set_error(const struct holding *holding, json_t *error)
{
    struct error parsed;

    error_from_json(&parsed, error);

    AUTO_JSON json_t *shown = error ? error_show(&parsed) : json_null();

    json_object_set(holding->job, "last_error", shown);
    /* A setup that goes well does not show that the sync will. */
    if (!holding->steers || (!error && holding->step == STEP_SETUP))
        return;
    json_object_set(holding->pipeline, "last_error", shown);
    if (!error)
        json_object_del(holding->pipeline, "failing_since");
    else if (!json_int_or(holding->pipeline, "failing_since", 0))
        json_object_set_new(holding->pipeline, "failing_since",
                            json_integer(holding->transaction->now));
}

/* A load can last for hours, and its status must not wait for its end. */
static void settle(const struct holding *holding, const json_t *report)
{
    const json_t *loaded = json_at(report, "progress.source.loaded");
    struct error error;
    AUTO_JSON json_t *failure = progress_find_failure(json_object_get(report, "progress"), &error)
                                    ? error_to_json(&error)
                                    : NULL;
    enum trigger trigger = json_is_true(loaded) ? ON_LOADED : ON_LOADING;
    bool had_failed = text_equal(json_string_value(json_at(holding->pipeline, "last_error.code")),
                                 "stream_failed");

    /* A run that has not settled can only show that the pipeline is no longer ready. */
    if (!json_flag_or(report, "settled", false) &&
        !(failure && pipelines_status(holding->pipeline) == STATUS_READY))
        return;
    /* Until all is loaded, a stream that failed before may only be waiting for its next try. */
    if (!loaded || (had_failed && !failure && !json_is_true(loaded)))
        return;
    if (!failure || !had_failed)
        set_error(holding, failure);
    lifecycle_advance(holding->transaction, holding->pipeline, failure ? ON_STREAM_FAILED : trigger,
                      json_text(failure, "message"));
    /* A relisting that has waited for the load needs a new run. */
    if (json_is_true(loaded) && !json_at(report, "progress.source.job") &&
        jobs_open_relist(holding->transaction, holding->id))
        jobs_interrupt(holding->transaction, holding->id, false);
}

static void log_failure(const struct holding *holding, const struct outcome *outcome)
{
    const char *message = json_text_or(outcome->error, "message", "");

    /* A failed stream is reported by every poll, and is news only once. */
    if (outcome->trigger == ON_STREAM_FAILED &&
        text_equal(message, json_string_value(json_at(holding->pipeline, "last_error.message"))))
        return;

    AUTO_FREE char *line =
        holding->steers && outcome->failures
            ? xasprintf("%s (next try in %s)", message, duration_format(outcome->delay).text)
            : xstrdup(message);

    journal_add_log(holding->transaction, holding->id, outcome->decided ? LOG_ERROR : LOG_WARN,
                    line);
}

/* Whether the destination or the source may now hold something that teardown has to undo. */
static bool leaves_traces(const struct holding *holding, const struct outcome *outcome)
{
    return holding->step != STEP_TEARDOWN &&
           (!outcome->error || holding->step == STEP_SYNC ||
            text_equal(json_text(outcome->error, "code"), "worker_died"));
}

static int64_t next_run_at(const struct holding *holding, const struct outcome *outcome)
{
    int64_t at = holding->transaction->now + (int64_t)(outcome->delay * 1000);

    if (holding->step != STEP_SYNC || outcome->failures)
        return at;
    /* Someone asked for a retry as the run was ending. */
    if (json_int_or(holding->job, "interrupted", 0))
        return holding->transaction->now;
    return MIN(at, json_int_or(holding->pipeline, "setup_retry_at", at));
}

static void steer(const struct holding *holding, const struct outcome *outcome, bool busy,
                  bool slow)
{
    struct transaction *transaction = holding->transaction;
    const struct transition *transition =
        outcome->decided ? lifecycle_advance(transaction, holding->pipeline, outcome->trigger,
                                             json_text(outcome->error, "message"))
                         : NULL;
    enum step next =
        !transition || transition->step == STEP_SAME ? holding->step : (enum step)transition->step;
    bool blocked = outcome->decided && outcome->trigger == ON_BLOCKED;

    if (blocked)
        relist_fail(transaction, holding->pipeline, json_object_get(holding->job, "last_error"));

    bool relists = jobs_open_relist(transaction, holding->id);
    bool loads = busy || relists || pipelines_status(holding->pipeline) == STATUS_BACKFILL;
    /* One that keeps failing, or that hung, may take a whole time-out when it is tried again. */
    bool hung = slow && (outcome->failures || !outcome->decided);
    bool heavy = outcome->failures > 1 || hung || (next == STEP_SYNC && loads);

    json_object_set_new(holding->job, "heavy", json_boolean(heavy));
    if (blocked && next != STEP_TEARDOWN && takeover_is_awaited(holding->pipeline))
        next = STEP_NONE;
    if (next == holding->step) {
        jobs_requeue(transaction, holding->job, next_run_at(holding, outcome));
        /* What arrived as the run was ending found no sleeping job to wake. */
        if (!outcome->failures && (relists || json_int_or(holding->pipeline, "inbox_depth", 0)))
            jobs_wake(transaction, holding->id);
        return;
    }
    jobs_close(transaction, holding->job);
    if (next != STEP_NONE)
        jobs_add(transaction, holding->id, step_names[next], heavy, NULL);
}

/* Ends a job that does not steer. */
static void stand_down(const struct holding *holding)
{
    jobs_close(holding->transaction, holding->job);
    if (text_equal(json_text(holding->job, "state"), "running"))
        lifecycle_catch_up(holding->transaction, holding->pipeline);
}

/* A new error is retried soon, however long the pipeline has been failing with another. */
static int64_t seconds_failing(const struct holding *holding, const json_t *error)
{
    int64_t now = holding->transaction->now;
    int64_t failures = json_int_or(holding->job, "attempts", 0);
    int64_t seconds = (now - json_int_or(holding->pipeline, "failing_since", now)) / 1000;

    if (json_differ_at(error, json_object_get(holding->job, "last_error"), "code"))
        return 0;
    return MIN(seconds, (int64_t)1 << MIN(failures, 30));
}

static void note_success(const struct holding *holding, const json_t *report)
{
    json_t *warnings = json_object_get(report, "warnings"), *warning;
    size_t i;

    if (holding->step == STEP_SETUP && holding->steers)
        health_note_setup(holding->pipeline, json_array_get(warnings, 0),
                          holding->transaction->now);
    if (holding->step != STEP_TEARDOWN)
        return;
    checkpoints_remove(holding->transaction, holding->id);
    if (pipelines_status(holding->pipeline) != STATUS_TEARDOWN)
        return;
    json_array_foreach (warnings, i, warning)
        leftovers_add(holding->transaction, holding->id, warning);
    former_tell_kept_rows(holding->transaction, holding->pipeline);
}

static void finish(const struct holding *holding, const json_t *report)
{
    const json_t *eof = json_object_get(report, "eof");
    struct outcome outcome = outcome_judge(&(struct attempt){
        .step = holding->step,
        .eof = eof,
        .failures = json_int_or(holding->job, "attempts", 0),
        .failing_for = seconds_failing(holding, json_object_get(eof, "error")),
        .progressed = json_flag_or(report, "progressed", false),
        .chance = (double)arc4random() / UINT32_MAX,
    });

    if (holding->steers && holding->step == STEP_SYNC && !json_flag_or(report, "opened", false) &&
        takeover_found_restore(holding->pipeline, outcome.error)) {
        jobs_close(holding->transaction, holding->job);
        takeover_pause(holding->transaction, holding->pipeline);
        return;
    }
    json_object_set_new(holding->job, "attempts", json_integer(outcome.failures));
    if (outcome.error)
        log_failure(holding, &outcome);
    if (outcome.error || outcome.decided)
        set_error(holding, outcome.error);
    if (json_flag_or(report, "ran", false) && leaves_traces(holding, &outcome)) {
        json_object_set_new(holding->pipeline, "set_up", json_integer(1));
        if (has_present_destination(holding))
            former_note_arrival(holding->transaction, holding->pipeline, NULL);
    }
    if (!outcome.error && outcome.decided)
        note_success(holding, report);
    if (holding->steers) {
        if (outcome.decided && outcome.trigger != ON_BLOCKED &&
            json_flag_or(report, "retry_streams", false) &&
            !json_int_or(holding->job, "interrupted", 0))
            json_object_set_new(holding->pipeline, "retry_streams", json_integer(0));
        steer(holding, &outcome,
              json_flag_or(eof, "has_more", false) && !json_flag_or(report, "listening", false),
              json_flag_or(report, "slow", false));
        return;
    }
    stand_down(holding);
}

/* The job's own step follows, whatever came of it. One that was only stopped is run again. */
static void finish_preliminary(const struct holding *holding, const json_t *report)
{
    const json_t *failure = json_at(report, "eof.error");
    bool stopped = !failure && json_is_true(json_at(report, "eof.has_more"));
    bool releases = json_int_or(report, "preliminary", 0) == PRELIMINARY_RELEASE;
    json_t *warning = json_array_get(json_object_get(report, "warnings"), 0);

    /* A release that a deletion has overtaken must be done again, with its rows. */
    if (!stopped && releases &&
        (holding->steers || !json_int_or(holding->pipeline, "drop_data", 0)))
        former_note_release(holding->transaction, holding->pipeline,
                            json_object_get(report, "sent"), failure ? failure : warning);
    else if (!stopped && !releases)
        health_note_setup(holding->pipeline,
                          failure ? json_object_get(holding->pipeline, "setup_warning") : warning,
                          holding->transaction->now);
    if (holding->steers)
        jobs_requeue(holding->transaction, holding->job, holding->transaction->now);
    else
        stand_down(holding);
}

json_t *steps_report(struct transaction *transaction, json_t *report)
{
    struct holding holding;

    if (!hold(&holding, transaction, report))
        return NULL;
    restore_note(transaction, holding.pipeline, report);
    save_findings(&holding, report);
    restore_catch_up(transaction, holding.pipeline);
    inbox_remove(transaction, holding.pipeline, json_int_or(report, "acknowledged", 0));
    if (json_flag_or(report, "listening", false))
        jobs_lighten(transaction, holding.job);
    if (json_object_get(report, "eof") && json_object_get(report, "preliminary"))
        finish_preliminary(&holding, report);
    else if (json_object_get(report, "eof"))
        finish(&holding, report);
    else if (holding.steers)
        settle(&holding, report);
    if (pipelines_status(holding.pipeline) == STATUS_GONE)
        pipelines_remove(transaction, holding.id);
    else
        pipelines_save(transaction, holding.pipeline);
    return NULL;
}

void steps_take_back(struct transaction *transaction, json_t *job)
{
    json_int_t epoch = json_int_or(job, "epoch", 0);
    AUTO_JSON json_t *report = json_pack("{sO sI sb so}", "id", json_object_get(job, "id"), "epoch",
                                         epoch, "ran", epoch != 0, "eof", outcome_eof(NULL));

    journal_add_log(transaction, json_text(job, "pipeline_id"), LOG_WARN,
                    "took back a job whose daemon ended or lost its lease");
    steps_report(transaction, report);
}
