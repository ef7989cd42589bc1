/*
 * The store's side of probing, for many pipelines in one transaction. A pipeline is checked just
 * before each probe, so that none is made after a pause, an edit or a takeover. Its result is
 * stored only if the same run's offer still stands.
 */
#pragma once

#include "engine/probe.h"
#include "store/transaction.h"

/* What the transactions set belongs to them. */
struct probe_step {
    const char *pipeline_id;
    int64_t epoch; /* of the offer whose source the caller has, or 0 */

    /* For probe_steps_save. */
    struct probe_result result;
    double next_at; /* on the monotonic clock, if it was quiet */
    bool was_slow;  /* a silence has lasted long enough to be reported at once */
    bool recovers;  /* the probe before was silent */
    bool adds_sample;

    /* Both transactions set these. */
    const struct pipeline *pipeline; /* in part; NULL if it is not, or no longer, being probed */
    double due_in;
    /* Only probe_steps_check sets this, if the offer is new: its source, as JSON text. */
    const char *source;
    /* Only probe_steps_save sets this: another has locked the pipeline, so nothing was saved. */
    bool is_put_off;
};

/* Only reads. */
void probe_steps_check(struct transaction *transaction, const char *owner, struct probe_step *steps,
                       size_t count);
void probe_steps_save(struct transaction *transaction, const char *owner, struct probe_step *steps,
                      size_t count);
