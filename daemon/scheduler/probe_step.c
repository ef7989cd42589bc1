#include "scheduler/probe_step.h"

#include "common/clock.h"
#include "common/json.h"
#include "pipeline/config.h"
#include "pipeline/document.h"
#include "store/credentials.h"
#include "store/probes.h"
#include "store/samples.h"
#include "store/states.h"
#include "store/store.h"
#include "workflows/probing.h"

typedef const struct lookup *const *lookups_of(const struct probe_step *step);

static void preload(struct transaction *transaction, const struct probe_step *steps, size_t count,
                    lookups_of *lookups)
{
    struct lookup_request *requests = arena_allocate(&transaction->arena, count, sizeof *requests);

    for (size_t i = 0; i < count; i++)
        requests[i] = (struct lookup_request){steps[i].pipeline_id, lookups(&steps[i])};
    lookup_preload(transaction, requests, count);
}

static void set_pipeline(const struct transaction *transaction, struct probe_step *step,
                         const struct pipeline *pipeline)
{
    step->pipeline = pipeline && pipeline->probe_at ? pipeline : NULL;
    step->due_in = step->pipeline ? (double)(pipeline->probe_at - transaction->now) / 1000 : 0;
}

/*
 * A document that cannot be opened must not fail the others' checks. With an empty source the
 * pipeline is handed to a run, which reports the fault.
 */
static const char *source_of(struct transaction *transaction, const char *id)
{
    const struct pipeline *pipeline = pipelines_find(transaction, id);
    const json_t *filled = pipeline ? pipeline_filled(transaction, pipeline) : NULL;
    AUTO_FREE char *text = filled ? json_compact(document_side(filled, SIDE_SOURCE)) : NULL;

    if (!text && !store_failure_is_transient(&transaction->error))
        transaction->error = (struct error){0};
    return arena_text(&transaction->arena, text ? text : "{}");
}

static const struct lookup *const *lookups_to_check(const struct probe_step *step)
{
    static const struct lookup *const known[] = {&probed_pipeline, NULL};
    static const struct lookup *const unknown[] = {&probed_pipeline, &pipeline_by_id,
                                                   &pipeline_credentials, NULL};

    return step->epoch ? known : unknown;
}

void probe_steps_check(struct transaction *transaction, const char *owner, struct probe_step *steps,
                       size_t count)
{
    preload(transaction, steps, count, lookups_to_check);
    for (struct probe_step *step = steps; step < steps + count; step++) {
        set_pipeline(transaction, step,
                     probes_find(transaction, &probed_pipeline, step->pipeline_id, owner));
        step->source = step->pipeline && step->pipeline->probe_epoch != step->epoch
                           ? source_of(transaction, step->pipeline_id)
                           : NULL;
    }
}

/* Nearly all results change a few columns of the pipeline, and need none of its jobs. */
static bool is_plain(const struct probe_step *step)
{
    return step->result.verdict == PROBE_QUIET && !step->result.is_last && !step->recovers;
}

static const struct lookup *const *lookups_to_save(const struct probe_step *step)
{
    static const struct lookup *const whole[] = {STATE_LOOKUPS, NULL};

    return step->pipeline && !is_plain(step) ? whole : NULL;
}

/*
 * Sets `pipeline` where the offer still stands. It waits for no lock, since one pipeline could then
 * hold up the results of all.
 */
static void lock_pipelines(struct transaction *transaction, const char *owner,
                           struct probe_step *steps, size_t count)
{
    const struct lookup *const locking[] = {probed_pipeline_to_change(transaction), NULL};
    struct lookup_request *requests = arena_allocate(&transaction->arena, count, sizeof *requests);

    for (size_t i = 0; i < count; i++)
        requests[i] = (struct lookup_request){steps[i].pipeline_id, locking};
    lookup_preload(transaction, requests, count);
    for (struct probe_step *step = steps; step < steps + count; step++) {
        const struct pipeline *stored =
            probes_find(transaction, locking[0], step->pipeline_id, owner);

        step->pipeline = stored && stored->probe_epoch == step->epoch ? stored : NULL;
        step->is_put_off = !stored && probes_is_locked(transaction, step->pipeline_id);
    }
}

static void note_result(struct transaction *transaction, struct pipeline *pipeline,
                        const struct probe_step *step, double began)
{
    pipeline->probe_requests += step->result.requests;
    if (step->result.verdict != PROBE_QUIET)
        return;
    probing_note_quiet(pipeline, &step->result,
                       transaction->now + (int64_t)((step->next_at - began) * 1000));
    if (step->adds_sample)
        samples_add(transaction, pipeline, 0);
}

static void move_job(struct pipeline_state *state, const struct probe_step *step)
{
    const struct probe_result *result = &step->result;

    if (result->verdict == PROBE_SILENT && result->error) {
        probing_note_silence(state, result->error, step->was_slow);
        return;
    }
    if (result->verdict != PROBE_QUIET) {
        probing_hand_over(state, result->verdict == PROBE_TROUBLE);
        return;
    }
    if (step->recovers)
        probing_note_recovery(state);
    if (result->is_last)
        probing_end(state);
}

void probe_steps_save(struct transaction *transaction, const char *owner, struct probe_step *steps,
                      size_t count)
{
    struct change {
        const struct pipeline *stored;
        struct pipeline_state *state;
    } *changes = arena_allocate(&transaction->arena, count, sizeof *changes);
    double began = clock_monotonic();

    /* All is read first, since some writes drop what was read ahead. */
    lock_pipelines(transaction, owner, steps, count);
    preload(transaction, steps, count, lookups_to_save);
    for (size_t i = 0; i < count; i++)
        if (steps[i].pipeline)
            changes[i] = (struct change){
                steps[i].pipeline,
                is_plain(&steps[i]) ? NULL : states_load(transaction, steps[i].pipeline_id)};
    for (size_t i = 0; i < count && !transaction_failed(transaction); i++) {
        struct change *change = &changes[i];

        if (!change->stored)
            continue;

        struct pipeline *pipeline =
            change->state ? &change->state->pipeline
                          : arena_copy(&transaction->arena, change->stored, sizeof *pipeline);

        note_result(transaction, pipeline, &steps[i], began);
        if (change->state) {
            move_job(change->state, &steps[i]);
            states_save(transaction, change->state);
        } else {
            probes_save(transaction, pipeline, change->stored);
        }
        set_pipeline(transaction, &steps[i], pipeline);
    }
}
