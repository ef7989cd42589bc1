#include "workflows/state.h"

#include "workflows/job_kind.h"

#include <assert.h>
#include <sys/param.h>

struct pipeline_state *state_new(struct arena *arena, int64_t now, double chance)
{
    struct pipeline_state *state = arena_allocate(arena, 1, sizeof *state);

    *state = (struct pipeline_state){.now = now, .chance = chance, .arena = arena};
    TAILQ_INIT(&state->jobs);
    STAILQ_INIT(&state->journal);
    return state;
}

static void add_entry(struct pipeline_state *state, struct journal_entry entry)
{
    entry.text = arena_text(state->arena, entry.text);
    entry.generation = state->pipeline.generation;

    struct journal_entry *copy = arena_copy(state->arena, &entry, sizeof entry);

    STAILQ_INSERT_TAIL(&state->journal, copy, link);
}

void state_log(struct pipeline_state *state, enum log_level level, const char *message)
{
    add_entry(state, (struct journal_entry){.type = ENTRY_LOG, .level = level, .text = message});
}

void state_log_job_event(struct pipeline_state *state, const struct job *job, enum job_event event,
                         const char *actor, const char *detail)
{
    add_entry(state, (struct journal_entry){
                         .type = ENTRY_HISTORY,
                         .text = detail,
                         .from = state->pipeline.status,
                         .to = state->pipeline.status,
                         .event = arena_printf(state->arena, "%s_%s", job->kind->name,
                                               job->kind->workflow->event_names[event]),
                         .actor = actor,
                         .job = job,
                     });
}

void state_note_quiet_edit(struct pipeline_state *state, const char *actor, const char *detail)
{
    struct pipeline *pipeline = &state->pipeline;
    struct job *job;

    /* Whatever was up to date with the last generation is up to date with this one. */
    FOR_EACH_OPEN_JOB (job, state)
        job->generation += job->generation == pipeline->generation;
    pipeline->observed_generation += pipeline->observed_generation == pipeline->generation;
    pipeline->generation++;
    pipeline->updated_at = state->now;
    add_entry(state, (struct journal_entry){.type = ENTRY_HISTORY,
                                            .text = detail,
                                            .from = pipeline->status,
                                            .to = pipeline->status,
                                            .event = pipeline_workflow.event_names[ON_EDIT],
                                            .actor = actor});
}

void state_add_leftover(struct pipeline_state *state, const struct error *leftover)
{
    add_entry(state, (struct journal_entry){.type = ENTRY_LEFTOVER,
                                            .leftover = arena_error(state->arena, leftover)});
}

void state_advance(struct pipeline_state *state, enum pipeline_event event, const char *actor,
                   const char *detail)
{
    struct pipeline *pipeline = &state->pipeline;
    enum status from = pipeline->status;

    pipeline->phase = workflow_next(&pipeline_workflow, pipeline->phase, event);
    pipeline->status = status_in_phase(pipeline->phase, from);
    /* A pause is recorded when it takes effect, so that "paused" means no more requests. */
    if (pipeline->phase == PHASE_PAUSING)
        return;
    pipeline->observed_generation = pipeline->generation;
    if (actor || pipeline->status != from)
        add_entry(state, (struct journal_entry){.type = ENTRY_HISTORY,
                                                .text = detail,
                                                .from = from,
                                                .to = pipeline->status,
                                                .event = pipeline_workflow.event_names[event],
                                                .actor = actor});
}

void state_set_error(struct pipeline_state *state, const struct error *error)
{
    struct pipeline *pipeline = &state->pipeline;

    pipeline->last_error = arena_error(state->arena, error);
    if (!error || !pipeline->failing_since)
        pipeline->failing_since = error ? state->now : 0;
}

void state_drop_probes(struct pipeline_state *state)
{
    state->pipeline.probe_at = 0;
    state->pipeline.probe_owner = NULL;
}

struct job *state_add_job(struct pipeline_state *state, const struct job_kind *kind)
{
    struct job *job = arena_allocate(state->arena, 1, sizeof *job);

    *job = (struct job){
        .pipeline_id = state->pipeline.id,
        .kind_name = kind->name,
        .kind = kind,
        .only_reads = kind->only_reads,
        .created_at = state->now,
        .run_at = state->now + (int64_t)(kind->first_delay * 1000),
        .is_long = kind->starts_long,
        .destination_key = state->pipeline.destination_key,
        .retries_owed = true,
    };
    TAILQ_INSERT_TAIL(&state->jobs, job, link);
    state_move_job(state, job, JOB_ON_REQUEST);
    return job;
}

void state_move_job(struct pipeline_state *state, struct job *job, enum job_event event)
{
    assert(event != JOB_ON_BEGIN || !job->kind->prepare || !job_is_writer(job) ||
           !state_running_writer(state));
    job->state = workflow_next(job->kind->workflow, job->state, event);
    if (!job_is_running(job)) {
        job->owner = NULL;
        job->lease_until = 0;
    }
    if (event == JOB_ON_FINISH || event == JOB_ON_FAIL || event == JOB_ON_CANCEL) {
        job->finished_at = state->now;
        job->document = NULL; /* it holds secrets */
    }
}

void state_close_job(struct pipeline_state *state, struct job *job)
{
    state_move_job(state, job, job->last_error ? JOB_ON_FAIL : JOB_ON_FINISH);
}

void state_hasten_jobs(struct pipeline_state *state)
{
    struct job *job;

    FOR_EACH_OPEN_JOB (job, state) {
        if (job->state == JOB_QUEUED) {
            job->run_at = MIN(job->run_at, state->now);
            job->due_at = 0;
        }
        /* A run is told what to do only as it begins, and a sync may go on for minutes. */
        if (job->state == JOB_RUNNING && !job->has_client && job_is_writer(job) &&
            job->kind->phases & IN(PHASE_READY))
            state_move_job(state, job, JOB_ON_STOP);
    }
}

bool state_has_pushes(const struct pipeline_state *state)
{
    return state->pipeline.inbox_depth || state->pipeline.refresh_until > state->now;
}

struct job *state_running_job(const struct pipeline_state *state)
{
    struct job *job;

    TAILQ_FOREACH (job, &state->jobs, link)
        if (job_is_running(job))
            break;
    return job;
}

struct job *state_running_writer(const struct pipeline_state *state)
{
    struct job *job;

    TAILQ_FOREACH (job, &state->jobs, link)
        if (job_is_running(job) && job_is_writer(job))
            break;
    return job;
}

struct job *state_open_job(const struct pipeline_state *state, const struct job_kind *kind)
{
    struct job *job;

    FOR_EACH_OPEN_JOB (job, state)
        if (job->kind == kind && state_job_is_current(state, job))
            return job;
    return NULL;
}

bool state_job_is_current(const struct pipeline_state *state, const struct job *job)
{
    bool is_replaced = job->kind->is_wanted && job_is_running(job) &&
                       job->generation != state->pipeline.generation;

    return !job->has_client && !is_replaced;
}
