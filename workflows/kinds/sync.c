/* sync: loads the streams and follows their changes, for as long as the pipeline runs. */
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "driver/backoff.h"
#include "workflows/copy_status.h"
#include "workflows/kinds/release_destination.h"
#include "workflows/kinds/relist.h"
#include "workflows/kinds/step.h"
#include "workflows/kinds/step_retry.h"
#include "workflows/takeover.h"

#include <sys/param.h>

/* Seconds for which a run waits for another webhook, so that a stream of them shares it. */
enum { LINGER = 2 };
enum { DEFAULT_POLL_INTERVAL = 5 * MINUTE };

static bool is_stream_failure(const struct error *error)
{
    return error && text_equal(error->code, "stream_failed");
}

static bool prepare(struct pipeline_state *state, struct job *job, struct run_request *request)
{
    const struct pipeline *pipeline = &state->pipeline;

    request->operation = OPERATION_SYNC;
    request->probe_cursor = pipeline->probe_cursor;
    request->probe_requests = pipeline->probe_requests;
    if (job->has_client)
        return true;
    request->scheduled = request->checkpoints = true;
    request->run_id = pipeline->run_id
                          ? pipeline->run_id
                          : arena_printf(state->arena, "run_%lld", (long long)job->epoch);
    request->retry_streams = job->retries_owed;
    request->relist = relist_begin(state);
    if (state_has_pushes(state)) {
        request->linger = LINGER;
        request->pushed = job->due_at > state->now;
    }
    return true;
}

/* The destination counts its commits, so a count that has fallen means that it was restored. */
static void note_commits(struct pipeline_state *state, const struct job_report *report)
{
    struct pipeline *pipeline = &state->pipeline;
    const struct run_report *run = report->run;
    int64_t found = run->commits_found;

    /*
     * With no checkpoint, our count is of an earlier destination, or from before a teardown. But a
     * new destination that has commits already is a backup that was restored in another place.
     */
    if (found >= 0 && found < pipeline->commits && (found > 0 || report->has_checkpoint)) {
        pipeline->restored_at = state->now;
        state_log(state, LOG_WARN,
                  "the destination has lost commits, as if it was restored from an older backup");
        if (!report->can_replay_changes)
            relist_owe_resync(state);
    }
    /* Any report but the last may be stored twice, and must not then meet its own later count. */
    if (run->totals.commits >= 0)
        pipeline->commits = found >= 0 && !run->has_ended ? found : run->totals.commits;
}

/* A load can last for hours, and the pipeline's status must not wait for its end. */
static void advance_while_running(struct pipeline_state *state, struct job *job,
                                  const struct job_report *report)
{
    const struct run_status *status = &report->run->status;
    const struct error *failure = status->failure;
    bool had_failed = is_stream_failure(state->pipeline.last_error);

    /* A run that has not settled can only show that the pipeline is no longer ready. */
    if (!report->has_settled && !(failure && state->pipeline.phase == PHASE_READY))
        return;
    /* Until all is loaded, a stream that failed before may only be waiting for its next try. */
    if (!status->tells_load || (had_failed && !failure && !status->is_loaded))
        return;
    if (!failure || !had_failed) {
        state_set_error(state, failure);
        job->last_error = state->pipeline.last_error;
    }
    if (failure)
        state_advance(state, ON_STREAM_FAILED, NULL, failure->message);
    else
        state_advance(state, status->is_loaded ? ON_LOADED : ON_LOADING, NULL, NULL);
    /* A verify or a resync that has waited for the load needs a new run. */
    if (status->is_loaded && !status->relist.id && relist_current(state))
        state_move_job(state, job, JOB_ON_STOP);
}

static void note(struct pipeline_state *state, struct job *job, const struct job_report *report)
{
    const struct run_status *status = &report->run->status;
    bool is_current = state_job_is_current(state, job);

    note_commits(state, report);
    step_note(state, job, report);
    if (status->has_source && report->has_present_destination) {
        struct run_status told = *status;

        /* A run from before an edit must not bring back the claim that the edit withdrew. */
        told.tells_synced_through &=
            state->pipeline.synced_through || job->generation == state->pipeline.generation;
        relist_note(state, &status->relist);
        copy_status_note_progress(state, &told);
        /* The source's report now covers the probes that came before this run. */
        state->pipeline.probe_cursor = NULL;
        state->pipeline.probe_requests = 0;
        if (is_current)
            state->pipeline.run_id = status->is_loaded ? NULL : report->request->run_id;
    }
    job->is_long &= !status->is_listening;
    if (is_current && !report->run->has_ended)
        advance_while_running(state, job, report);
}

/* For a run whose source had the last word, though some of its streams may have failed. */
static struct outcome judge_result(const struct pipeline_state *state, const struct job *job,
                                   const struct job_report *report)
{
    const struct run_report *run = report->run;
    const struct run_status *status = &run->status;
    struct outcome outcome = {
        .event = status->is_loaded ? ON_LOADED : ON_LOADING, .error = run->error, .repeats = true};

    if (run->error)
        outcome.event = ON_STREAM_FAILED;
    if (!run->has_more && job->state != JOB_STOPPING)
        outcome.delay =
            backoff_spread(status->has_source && status->next_run_in >= 0 ? status->next_run_in
                                                                          : DEFAULT_POLL_INTERVAL,
                           state->chance);
    /* The run ended by itself with work left, and did none. Another at once would spin. */
    if (run->has_more && !run->was_stopped && !run_report_has_progressed(run)) {
        outcome.failures = job->failures + 1;
        outcome.delay = backoff_after_transient(outcome.failures, state->chance);
        outcome.is_long = outcome.failures > 1 || report->is_slow;
    }
    return outcome;
}

static bool may_probe(const struct pipeline_state *state, const struct job *job,
                      const struct run_report *run, const struct outcome *outcome)
{
    const struct pipeline *pipeline = &state->pipeline;

    if (!run->ended_with_source || !run->status.probe_cursor || !outcome->repeats ||
        outcome->wakes || job->state == JOB_STOPPING || !state_job_is_current(state, job))
        return false;
    if (run->status.probe_is_gate)
        return pipeline->phase == PHASE_READY && (!outcome->event || outcome->event == ON_LOADED);
    return outcome->event == ON_LOADED && !run->has_more && !outcome->is_long &&
           !job->retries_owed && pipeline->synced_through && !pipeline->owed_count;
}

/* Takes up the source's offer, if it has made one, and puts the next run off; see probing.h. */
static void begin_probes(struct pipeline_state *state, const struct job *job,
                         const struct job_report *report, struct outcome *outcome)
{
    struct pipeline *pipeline = &state->pipeline;
    const struct run_status *status = &report->run->status;

    if (!may_probe(state, job, report->run, outcome))
        return;

    AUTO_FREE char *cursor = json_compact(status->probe_cursor);

    pipeline->probe_at = state->now + (int64_t)(outcome->delay * 1000);
    pipeline->probe_owner = job->owner;
    pipeline->probe_epoch = job->epoch;
    pipeline->probe_cursor = arena_text(state->arena, cursor);
    /* One poll more than an hour, so that the source's own hourly work comes first. */
    outcome->delay = backoff_spread(HOUR + MAX(outcome->delay, status->interval), state->chance);
}

static struct outcome finish(struct pipeline_state *state, struct job *job,
                             const struct job_report *report)
{
    const struct run_report *run = report->run;
    struct outcome outcome;

    if (state_job_is_current(state, job) && takeover_met_restore(&state->pipeline, run)) {
        takeover_pause_restored(state);
        return (struct outcome){0};
    }
    step_note_side_effects(state, report);
    if (run->error ? !is_stream_failure(run->error) : run->has_more && !run->ended_with_source) {
        outcome = step_retry(state, job, report);
    } else {
        outcome = judge_result(state, job, report);
        step_record_error(state, job, &outcome);
        /* A retry that was asked for as the run was ending is for the next run. */
        if (report->request && report->request->retry_streams && job->state != JOB_STOPPING)
            job->retries_owed = false;
    }
    bool is_loading =
        outcome.event ? outcome.event == ON_LOADING : state->pipeline.phase == PHASE_BACKFILL;
    bool relists = relist_current(state) != NULL;

    outcome.is_long |= is_loading || relists || (run->has_more && !run->status.is_listening);
    /* What arrived as the run was ending found no sleeping job to wake. */
    outcome.wakes = !outcome.failures && (relists || state_has_pushes(state));
    begin_probes(state, job, report, &outcome);
    return outcome;
}

const struct job_kind sync_job = {
    .name = "sync",
    .workflow = &run_workflow,
    .phases = SYNC_PHASES,
    .is_wanted = release_is_over,
    .starts_long = true,
    .time_limit = 10 * MINUTE, /* a sync that is stopped loses nothing */
    .prepare = prepare,
    .note = note,
    .finish = finish,
};
