#include "scheduler/job_run.h"

#include "pipeline/compare.h"
#include "pipeline/config.h"
#include "scheduler/sharing.h"
#include "store/checkpoints.h"
#include "store/credentials.h"
#include "store/inbox.h"
#include "store/journal.h"
#include "store/pipelines.h"
#include "store/samples.h"
#include "store/states.h"
#include "workflows/plan.h"
#include "workflows/runs.h"

const struct lookup *const job_begin_lookups[] = {STATE_LOOKUPS, &pipeline_credentials,
                                                  &stored_state, NULL};
const struct lookup *const job_report_lookups[] = {STATE_LOOKUPS, &stored_progress, NULL};
const struct lookup *const job_acknowledgement_lookups[] = {STATE_LOOKUPS, &stored_progress,
                                                            &short_inbox, NULL};

/* NULL unless the ticket is still good. */
static struct job *held_job(const struct pipeline_state *state, struct ticket ticket)
{
    struct job *job;

    if (state)
        FOR_EACH_OPEN_JOB (job, state)
            if (job->id == ticket.id && job->epoch == ticket.epoch && job->owner)
                return job;
    return NULL;
}

static enum job_start begin(struct transaction *transaction, struct ticket ticket,
                            struct job_beginning *beginning)
{
    struct run_request *request = &beginning->request;
    struct pipeline_state *state = states_load(transaction, ticket.pipeline_id);
    struct job *job = held_job(state, ticket);

    if (!job || job->state != JOB_RUNNING ||
        (!job->has_client && !workflow_allows(state, job->kind)))
        return START_STOPPED;
    if (!workflow_begin_run(state, job, request))
        return START_NEEDLESS;
    request->pipeline = job->document
                            ? pipelines_open_for_job(transaction, ticket.pipeline_id, job->document)
                            : pipeline_filled(transaction, &state->pipeline);
    if (request->operation == OPERATION_SYNC)
        request->state = checkpoints_state(transaction, ticket.pipeline_id);
    beginning->has_refreshes = state->pipeline.refresh_until > state->now;
    beginning->may_share = sharing_suits(state, job, request);
    states_save(transaction, state);
    return state->pipeline.inbox_depth ? START_RUN_WITH_EVENTS : START_RUN;
}

void job_run_begin(struct transaction *transaction, struct ticket ticket,
                   struct job_beginning *beginning)
{
    beginning->start = begin(transaction, ticket, beginning);
}

static bool has_present_destination(struct transaction *transaction, const struct job *job,
                                    const struct pipeline *pipeline, const json_t *sent)
{
    return job->generation == pipeline->generation || !sent ||
           !pipelines_differ_in_destination(sent, pipeline_filled(transaction, pipeline));
}

static void save_checkpoint(struct transaction *transaction, const struct pipeline *pipeline,
                            const struct job_report *report)
{
    const struct run_report *run = report->run;
    /* A run that failed before its source had reported knows less than the run before it. */
    const json_t *progress = run->status.has_source ? run->status.json : NULL;
    int64_t records = 0;

    if ((run->state || progress) && report->has_present_destination)
        records = checkpoints_save(transaction, pipeline->id, run->state, progress);
    samples_add(transaction, pipeline, records);
}

void job_run_report(struct transaction *transaction, struct ticket ticket, struct job_report report)
{
    struct pipeline_state *state = states_load(transaction, ticket.pipeline_id);
    struct job *job = held_job(state, ticket);
    const json_t *sent = report.request ? report.request->pipeline : NULL;

    if (!job)
        return;

    struct pipeline *pipeline = &state->pipeline;
    /* This is read before any write, which would drop what was read ahead. */
    struct inbox_span applied =
        inbox_oldest(transaction, pipeline->id, report.run->totals.acknowledged);

    report.has_present_destination = has_present_destination(transaction, job, pipeline, sent);
    if (report.run->commits_found >= 0 && report.run->commits_found < pipeline->commits) {
        report.has_checkpoint = checkpoints_state(transaction, pipeline->id) != NULL;
        report.can_replay_changes = pipeline_can_replay_changes(sent);
    }
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (report.run->configs[side])
            pipeline_pin_config(transaction, pipeline, side, sent, report.run->configs[side]);
    if (job->kind == &sync_job)
        save_checkpoint(transaction, pipeline, &report);
    inbox_remove(transaction, pipeline, applied);
    if (transaction_failed(transaction))
        return;
    workflow_take_report(state, job, &report);
    states_save(transaction, state);
}

void job_run_take_back(struct transaction *transaction, struct ticket ticket)
{
    struct run_report *run = run_report_new();

    run_report_add(run, NULL, "eof", transaction_own(transaction, run_eof_of(NULL)));
    journal_add_log(transaction, ticket.pipeline_id, LOG_WARN,
                    "took back a job whose daemon ended or lost its lease");
    job_run_report(transaction, ticket,
                   (struct job_report){.run = run, .may_have_run = ticket.epoch != 0});
    run_report_free(run);
}
