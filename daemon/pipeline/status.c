#include "pipeline/status.h"

#include "common/health.h"
#include "store/checkpoints.h"
#include "workflows/copy_status.h"

#include <string.h>

bool status_active_warning(const struct pipeline *pipeline, int64_t now, struct error *warning)
{
    return pipeline->desired_status == DESIRED_ACTIVE &&
           copy_status_warning(pipeline, now, warning);
}

const char *status_waiting_on(const struct job *job, const json_t *progress, int64_t now)
{
    struct error unready;

    if (!job)
        return NULL;
    if (!job_is_running(job) && job->run_at < now - 1000)
        return health_check(&unready) ? "a free worker, or a free connection to the destination"
                                      : "the daemon, which is not ready";
    return run_status_waiting_on(progress);
}

const char *status_relist_waiting_on(struct transaction *transaction, const struct job *job)
{
    const struct pipeline *pipeline =
        job->finished_at ? NULL : pipelines_find(transaction, job->pipeline_id);

    if (!pipeline)
        return NULL;
    if (pipeline->desired_status == DESIRED_PAUSED)
        return "the pipeline, which is paused";
    if (pipeline->status == STATUS_BACKFILL && job->state == JOB_WAITING)
        return "the end of the first load";

    const struct job *current = jobs_current(transaction, pipeline->id);
    const struct error *error = current ? current->last_error : pipeline->last_error;

    return error ? error->message : NULL;
}

static struct stale_cause explain_queued(struct arena *arena, const char *queued_for)
{
    const char *reason = arena_printf(arena, "it is waiting on %s", queued_for);
    struct error unready;

    if (!health_check(&unready))
        return (struct stale_cause){"daemon_not_ready", reason, "to see why, run: syncctl status"};
    return (struct stale_cause){"queued", reason,
                                "to see what holds the workers, run: syncctl job list"};
}

static struct stale_cause explain_running(struct transaction *transaction, const char *id)
{
    struct arena *arena = &transaction->arena;
    const json_t *progress = checkpoints_progress(transaction, id);
    const char *waiting_on = run_status_waiting_on(progress);
    const char *watch = arena_printf(arena, "to follow it, run: syncctl pipeline watch %s", id);
    struct error cause = {.code = "held_up"};

    if (!waiting_on)
        return (struct stale_cause){"catching_up", "it is catching up", watch};
    run_status_retrying(progress, &cause);
    return (struct stale_cause){arena_text(arena, cause.code),
                                arena_printf(arena, "it is held up: %s", waiting_on),
                                *cause.hint ? arena_text(arena, cause.hint) : watch};
}

/* Thousands may be stale at once, so only a pipeline that is running costs a statement. */
struct stale_cause status_explain_stale(struct transaction *transaction,
                                        const struct pipeline *pipeline, const struct job *job)
{
    static const char describe[] = "to see which, run: syncctl pipeline describe %s";
    struct arena *arena = &transaction->arena;
    const char *id = pipeline->id, *queued_for = status_waiting_on(job, NULL, transaction->now);
    struct error warning;

    if (pipeline->failing_since)
        return (struct stale_cause){
            "failing",
            arena_printf(arena, "it is failing: %s",
                         pipeline->last_error ? pipeline->last_error->message : ""),
            arena_printf(arena, "run: syncctl pipeline logs %s", id)};
    if (queued_for)
        return explain_queued(arena, queued_for);
    if (pipeline->owed_count)
        return (struct stale_cause){"work_owed",
                                    "some of its work was refused, and is being tried again",
                                    arena_printf(arena, describe, id)};
    if (copy_status_warning(pipeline, transaction->now, &warning))
        return (struct stale_cause){arena_text(arena, warning.code),
                                    arena_text(arena, warning.message),
                                    arena_text(arena, warning.hint)};
    if (!job || !job_is_running(job))
        return (struct stale_cause){"stream_behind", "its last run left a stream behind",
                                    arena_printf(arena, describe, id)};
    return explain_running(transaction, id);
}

struct status_summary status_summarize(struct transaction *transaction)
{
    struct status_summary summary = {.unhealthy = pipelines_unhealthy(transaction)};
    struct error warning;

    for (size_t i = 0; i < summary.unhealthy.count; i++) {
        const struct pipeline *pipeline = &summary.unhealthy.items[i];

        summary.failing += pipeline->is_failing;
        summary.stale += pipeline->is_stale;
        summary.warned += status_active_warning(pipeline, transaction->now, &warning);
        summary.drifted += pipeline->drift_rows > 0;
    }
    return summary;
}

static int by_pipeline_id(const void *one, const void *other)
{
    return strcmp(((const struct job *)one)->pipeline_id, ((const struct job *)other)->pipeline_id);
}

const struct stale_cause *status_explain_summary(struct transaction *transaction,
                                                 const struct status_summary *summary)
{
    struct stale_cause *causes =
        arena_allocate(&transaction->arena, summary->unhealthy.count, sizeof *causes);

    if (!summary->stale)
        return causes;

    struct jobs jobs = jobs_all_current(transaction);

    /* The database's collation need not be that of strcmp. */
    qsort(jobs.items, jobs.count, sizeof *jobs.items, by_pipeline_id);
    for (size_t i = 0; i < summary->unhealthy.count; i++) {
        const struct pipeline *pipeline = &summary->unhealthy.items[i];
        struct job key = {.pipeline_id = pipeline->id};

        if (pipeline->is_stale)
            causes[i] = status_explain_stale(
                transaction, pipeline,
                bsearch(&key, jobs.items, jobs.count, sizeof key, by_pipeline_id));
    }
    return causes;
}
