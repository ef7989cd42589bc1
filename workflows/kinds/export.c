#include "workflows/kinds/export.h"

#include "common/clock.h"
#include "common/mapping.h"
#include "driver/backoff.h"

/* Of a transient error. After that the export fails, and the schedule's next time tries again. */
enum { MOST_TRIES = 4 };

struct export_progress {
    const char *summary;
    bool is_called_off;
};

static const struct mapping progress_keys[] = {
    MAP(export_progress, summary), MAP(export_progress, is_called_off), {0}};

static struct export_progress progress_of(const struct job *job)
{
    struct export_progress progress;

    mapping_parse(progress_keys, job->progress, &progress, NULL);
    return progress;
}

static void set_progress(struct pipeline_state *state, struct job *job,
                         struct export_progress progress)
{
    job->progress = arena_own(state->arena, mapping_render(progress_keys, &progress, NULL));
}

const char *export_summary(const struct job *job)
{
    return progress_of(job).summary;
}

void export_add(struct pipeline_state *state, const struct job *schedule)
{
    struct job *job = state_add_job(state, &export_job);

    job->request = schedule->request;
    state_log_job_event(state, job, JOB_ON_REQUEST, "schedule",
                        arena_printf(state->arena, "to %s", schedule_parse(job->request).to));
}

struct job *export_of(const struct pipeline_state *state, const struct job *schedule)
{
    struct schedule wanted = schedule_parse(schedule->request);
    struct job *job;

    TAILQ_FOREACH_REVERSE(job, &state->jobs, job_list, link)
    {
        if (job->kind != &export_job || progress_of(job).is_called_off)
            continue;

        struct schedule own = schedule_parse(job->request);

        if (schedule_equal(&own, &wanted))
            break;
    }
    return job;
}

void export_call_off(struct pipeline_state *state, const struct job *schedule)
{
    struct job *job = export_of(state, schedule);

    if (!job || job->finished_at)
        return;
    set_progress(state, job, (struct export_progress){"its schedule was removed", true});
    state_log_job_event(state, job, JOB_ON_CANCEL, NULL, export_summary(job));
    job->last_error = NULL;
    state_move_job(state, job, job_is_running(job) ? JOB_ON_STOP : JOB_ON_FINISH);
}

/*
 * It would write the data that is being erased, and on SQLite its reading would hold up the purge.
 * An erasure that is failing may go on for days, so that is not waited for.
 */
static bool must_wait(const struct pipeline_state *state)
{
    const struct job *job;

    FOR_EACH_OPEN_JOB (job, state)
        if (job->kind == &erase_job && !job->failures)
            return true;
    return false;
}

static bool prepare(struct pipeline_state *state, struct job *job, struct run_request *request)
{
    struct schedule schedule = schedule_parse(job->request);

    request->operation = OPERATION_EXPORT;
    request->export_to = arena_text(state->arena, schedule.to);
    request->export_streams = schedule.streams;
    return !progress_of(job).is_called_off;
}

static void note(struct pipeline_state *state, struct job *job, const struct job_report *report)
{
    if (report->run->export_summary && !progress_of(job).is_called_off)
        set_progress(state, job, (struct export_progress){.summary = report->run->export_summary});
}

/* The copy itself is as well as before, so a failure is the schedule's and not the pipeline's. */
static struct outcome finish(struct pipeline_state *state, struct job *job,
                             const struct job_report *report)
{
    const struct error *error = report->run->error;
    struct outcome outcome = {.error = error, .failures = job->failures, .is_long = true};
    struct error overdue;

    job->last_error = NULL;
    if (progress_of(job).is_called_off)
        return (struct outcome){0};
    if (!error && report->run->has_more) {
        outcome.repeats = report->run->was_stopped;
        if (outcome.repeats)
            return outcome;
        error_set(&overdue, ERROR_BLOCKED, "too_slow", "it did not end within %s",
                  duration_format(export_job.time_limit).text);
        error_hint(&overdue, "run \"syncd export\" once, which has no limit");
        outcome.error = error = arena_error(state->arena, &overdue);
    }
    outcome.failures = error ? job->failures + 1 : 0;
    outcome.repeats = error && error->kind == ERROR_TRANSIENT && outcome.failures < MOST_TRIES;
    if (outcome.repeats) {
        outcome.delay = backoff_after_transient(outcome.failures, state->chance);
        state_log(state, LOG_WARN,
                  arena_printf(state->arena, "export: %s (next try in %s)", error->message,
                               duration_format(outcome.delay).text));
    } else {
        state_log_job_event(state, job, error ? JOB_ON_FAIL : JOB_ON_FINISH, NULL,
                            error ? error->message : export_summary(job));
    }
    return outcome;
}

const struct job_kind export_job = {
    .name = "export",
    .workflow = &run_workflow,
    .phases = SYNC_PHASES,
    .must_wait = must_wait,
    .starts_long = true,
    .only_reads = true,
    .time_limit = 6 * HOUR,
    .prepare = prepare,
    .note = note,
    .finish = finish,
};
