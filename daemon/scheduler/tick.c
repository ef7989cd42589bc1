#include "scheduler/tick.h"

#include "scheduler/clock_watch.h"
#include "scheduler/job_run.h"

/* Returns whether any job seems to have been abandoned. */
static bool renew_leases(struct transaction *transaction, struct tick *tick)
{
    size_t count;
    const struct held_job *all = jobs_held(transaction, tick->lease, &count);

    for (struct tick_job *job = tick->jobs; job < tick->jobs + tick->job_count; job++) {
        const struct held_job *held = all;

        while (held < all + count && (held->id != job->id || held->epoch != job->epoch))
            held++;
        job->is_lost = held == all + count || !held->is_own;
        job->is_stopping = !job->is_lost && held->is_stopping;
        job->has_events = !job->is_lost && held->last_event > job->pushed;
        if (!job->is_lost)
            jobs_renew(transaction, held, tick->lease);
    }
    for (const struct held_job *held = all; held < all + count; held++)
        if (!held->is_own || held->lease_until < transaction->now)
            return true;
    return false;
}

void tick_run(struct transaction *transaction, struct tick *tick)
{
    if (transaction->driver->end_frozen && tick->sweeps)
        transaction_ask(transaction, transaction->driver->end_frozen, NULL);
    if (tick->rewinds)
        jobs_rewind(transaction, tick->lease, LEAST_CLOCK_JUMP * 1000L);

    struct jobs abandoned = renew_leases(transaction, tick)
                                ? jobs_abandoned(transaction, tick->lease)
                                : (struct jobs){0};

    for (size_t i = 0; i < abandoned.count; i++) {
        const struct job *job = &abandoned.items[i];

        job_run_take_back(transaction, (struct ticket){job->pipeline_id, job->id, job->epoch});
    }
    tick->claimed = jobs_claim(transaction, tick->lease, tick->limits);
    /* No more runs can be made to give way than there are. */
    tick->outlook = jobs_outlook(transaction, tick->job_count + 1);
    tick->now = transaction->now;
}
