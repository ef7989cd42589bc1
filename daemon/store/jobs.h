/*
 * Stored jobs: queued until due, running under a lease, and at last done or failed. A job that
 * repeats goes back to queued, so polling adds no rows. At most one job of a pipeline runs at a
 * time.
 *
 * An attended job is one that a client waits for. Only its owner may run it, it goes before the
 * pipeline's other jobs, and it holds a lease while queued too, so that it ends with its daemon.
 *
 * Whoever changes a job holds the lock on its pipeline's row, unless only to renew its lease.
 *
 * A `lease` is {"owner", "lease_ms"}, and a `ticket` is {"id", "epoch"} of a job as it was claimed.
 */
#pragma once

#include "store/transaction.h"

enum { JOBS_KEPT = 100 }; /* for each pipeline */

/* Adds a job that is due now. It is attended if `lease` is not NULL. */
json_t *jobs_add(struct transaction *transaction, const char *pipeline_id, const char *kind,
                 bool heavy, json_t *lease);

struct claim_limits {
    int room, heavy_room;      /* how many may be taken, and how many of those may be heavy */
    int per_destination;       /* of running jobs */
    int heavy_per_destination; /* of running heavy jobs */
};

/*
 * Takes the jobs that have been due for longest, and gives the "id", "pipeline_id", "kind",
 * "attended", "heavy", "attempts", "generation" and "epoch" of each. The epoch is above all that
 * the pipeline has had, and at least the store's clock, so it also rises across a restored store.
 */
json_t *jobs_claim(struct transaction *transaction, json_t *lease, struct claim_limits limits);
/* The job, if the ticket is still good; else NULL, and its holder must write nothing. */
json_t *jobs_held(struct transaction *transaction, json_t *ticket);
/* The same with no lock, for one who will write nothing anyway. */
json_t *jobs_peek(struct transaction *transaction, json_t *ticket);
/* The owner's jobs, unlocked: "id", "epoch", "interrupted", "lease_until" and "last_event". */
json_t *jobs_owned(struct transaction *transaction, json_t *lease);
/* Extends the lease of a held job, if a part of it has passed. */
void jobs_renew(struct transaction *transaction, json_t *job, json_t *lease);
/* Jobs whose lease has run out, or whose owner is known to be gone. */
json_t *jobs_abandoned(struct transaction *transaction, json_t *lease);

/* For jobs that were made or claimed over `margin` ms from now: ends waits, and shortens leases. */
void jobs_rewind(struct transaction *transaction, json_t *lease, int64_t margin);

/* These give the lease back, and write the job's `attempts`, `heavy` and `last_error`. */
void jobs_requeue(struct transaction *transaction, json_t *job, int64_t run_at);
void jobs_close(struct transaction *transaction, json_t *job);

/* Closes the pipeline's queued jobs, but for attended ones. */
void jobs_cancel(struct transaction *transaction, const char *pipeline_id);
/* Asks the pipeline's running job to stop, an attended one only if `attended_too`. */
bool jobs_interrupt(struct transaction *transaction, const char *pipeline_id, bool attended_too);
/* Makes a queued job due now. */
void jobs_hasten(struct transaction *transaction, int64_t id);
/* Runs the pipeline's sleeping sync before it is due, unless that is backing off. Says if so. */
bool jobs_wake(struct transaction *transaction, const char *pipeline_id);
/* A held job counts as heavy no longer. */
void jobs_lighten(struct transaction *transaction, json_t *job);

/* A relisting is a job with a `request`. It has states of its own, and is never claimed. */
json_t *jobs_add_relist(struct transaction *transaction, const char *pipeline_id, const char *kind,
                        json_t *request);
/* The one that is not finished, or NULL. */
json_t *jobs_open_relist(struct transaction *transaction, const char *pipeline_id);
/* Writes its `state`, `progress`, `last_error` and `finished_at`. */
void jobs_save_relist(struct transaction *transaction, json_t *job);
json_t *jobs_last_of_kind(struct transaction *transaction, const char *pipeline_id,
                          const char *kind);

json_t *jobs_find(struct transaction *transaction, int64_t id);
/* The pipeline's running job, or else its next one, or NULL. */
json_t *jobs_current(struct transaction *transaction, const char *pipeline_id);
/* The "state" and "run_at" of that job for every pipeline, by the pipeline's id. */
json_t *jobs_all_current(struct transaction *transaction);
/* Up to `limit` + 1 rows, newest first. Optional in `filter`: starting_after, pipeline, state. */
json_t *jobs_list(struct transaction *transaction, json_t *filter);
/* {"queued", "due", "running"} */
json_t *jobs_counts(struct transaction *transaction);
/*
 * {"next_at": when the next job falls due, "next_expiry": when the next lease runs out,
 *  "waiting": how many, up to `most`, lack only a worker,
 *  "short_waiting": likewise, of those that are not heavy}.
 */
json_t *jobs_outlook(struct transaction *transaction, size_t most);

/* The most milliseconds for which any pipeline has had a job due and none running. */
int64_t jobs_longest_wait(struct transaction *transaction);
