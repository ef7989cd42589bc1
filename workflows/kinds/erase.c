#include "workflows/kinds/erase.h"

#include "common/clock.h"
#include "common/mapping.h"
#include "common/text.h"
#include "driver/backoff.h"

#include <sys/param.h>

struct erase_request {
    const char *customer;
};

static const struct mapping request_keys[] = {MAP(erase_request, customer), {0}};

const char *erase_customer_in(const json_t *json)
{
    struct erase_request request;

    mapping_parse(request_keys, json, &request, NULL);
    return request.customer;
}

static const char *erase_customer(const struct job *job)
{
    return erase_customer_in(job->request);
}

static struct job *find_or_add(struct pipeline_state *state, const char *customer)
{
    struct job *job;

    FOR_EACH_OPEN_JOB (job, state)
        if (job->kind == &erase_job && text_equal(erase_customer(job), customer))
            return job;
    job = state_add_job(state, &erase_job);
    job->request = arena_own(state->arena,
                             mapping_render(request_keys, &(struct erase_request){customer}, NULL));
    return job;
}

/* A sync or an export can run for minutes, so it gives way, and goes on afterwards. */
static void put_first(struct pipeline_state *state, struct job *erase)
{
    struct job *job;

    erase->run_at = MIN(erase->run_at, state->now - 1);
    erase->has_news = !erase->is_long;
    FOR_EACH_OPEN_JOB (job, state) {
        if (job->kind != &erase_job && job->state == JOB_QUEUED)
            erase->run_at = MIN(erase->run_at, job->run_at - 1);
        if ((job->kind == &sync_job || job->kind->only_reads) && job->state == JOB_RUNNING &&
            !job->has_client)
            state_move_job(state, job, JOB_ON_STOP);
    }
}

struct job *erase_add(struct pipeline_state *state, const char *customer, const char *actor)
{
    struct job *job = find_or_add(state, customer);

    if (!job_is_running(job))
        put_first(state, job);
    state_log_job_event(state, job, JOB_ON_REQUEST, actor, erase_customer(job));
    return job;
}

void erase_hasten(struct pipeline_state *state)
{
    struct job *job;

    FOR_EACH_OPEN_JOB (job, state)
        if (job->kind == &erase_job)
            job->run_at = MIN(job->run_at, state->now);
}

static void give_up(struct pipeline_state *state, const struct job *job, struct error error)
{
    error_prefix(&error, "%s was not erased", erase_customer(job));
    state_log_job_event(state, job, JOB_ON_FAIL, NULL, arena_text(state->arena, error.message));
    if (state->pipeline.phase == PHASE_TEARDOWN)
        state_add_leftover(state, &error);
}

static bool prepare(struct pipeline_state *state, struct job *job, struct run_request *request)
{
    (void)state;
    request->operation = OPERATION_ERASE;
    request->erased_id = erase_customer(job);
    return true;
}

static json_t *render_warnings(const struct run_report *run)
{
    json_t *warnings = json_array();

    for (size_t i = 0; i < run->warning_count; i++)
        json_array_append_new(warnings, error_show(&run->warnings[i]));
    return warnings;
}

/* A failure is the job's own: the pipeline's status is about its copy being current. */
static struct outcome finish(struct pipeline_state *state, struct job *job,
                             const struct job_report *report)
{
    const struct error *error = report->run->error;
    struct outcome outcome = {.error = error, .failures = job->failures + (error != NULL)};

    if (!error && (report->run->has_more || !report->has_present_destination)) {
        outcome.repeats = true;
        outcome.is_long = report->is_slow;
        outcome.wakes = true;
    } else if (!error) {
        job->last_error = NULL;
        job->progress = arena_own(state->arena, render_warnings(report->run));
        state_log_job_event(state, job, JOB_ON_FINISH, NULL, erase_customer(job));
    } else if (error->kind == ERROR_INVALID || state->pipeline.phase == PHASE_TEARDOWN) {
        give_up(state, job, *error);
    } else {
        outcome.repeats = outcome.is_long = true;
        outcome.delay =
            error->kind == ERROR_TRANSIENT
                ? backoff_after_transient(outcome.failures, state->chance)
                : backoff_after_block((state->now - job->created_at) / 1000, state->chance);
        state_log(state, LOG_WARN,
                  arena_printf(state->arena, "cannot erase %s: %s (next try in %s)",
                               erase_customer(job), error->message,
                               duration_format(outcome.delay).text));
    }
    return outcome;
}

const struct job_kind erase_job = {
    .name = "erase",
    .workflow = &run_workflow,
    .phases =
        SETUP_PHASES | SYNC_PHASES | IN(PHASE_DISPLACED) | IN(PHASE_PAUSED) | IN(PHASE_TEARDOWN),
    .time_limit = HOUR,
    .prepare = prepare,
    .finish = finish,
};
