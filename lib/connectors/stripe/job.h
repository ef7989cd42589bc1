/*
 * A resync or a verification, over all accounts. Each account lists again beside its usual work;
 * this part tells when all have, and gathers the result. See `job` in engine/run.h.
 */
#pragma once

#include "connectors/stripe/roster.h"

struct job {
    const struct relist_request *request; /* NULL if there is none */
    json_t *result;                       /* by stream, once it is done */
};

/* Call it before any account is opened: it sets the reader's `job`. */
void job_init(struct job *job, struct reader *reader, const json_t *global);
void job_release(struct job *job);
/* Ends the job if it can. Returns whether that, or anything else, has changed its state. */
bool job_advance(struct job *job, struct account *own, const struct roster *roster);
/* These are NULL if there is no job. */
json_t *job_state(const struct job *job, const struct reader *reader);
json_t *job_report(const struct job *job, const struct account *own,
                   const struct roster_summary *roster);
