/*
 * A resync or a verification, over all accounts. Each account lists again beside its usual work;
 * this part tells when all have, and gathers the result. See `job` in engine/run.h.
 */
#pragma once

#include "connectors/stripe/connect/connected_accounts.h"

struct relist {
    const struct relist_request *request; /* NULL if there is none */
    json_t *result;                       /* by stream, once it is done */
};

/* Call it before any account is opened: it sets the reader's `job`. */
void relist_init(struct relist *relist, struct reader *reader, const json_t *global);
void relist_release(struct relist *relist);
/* Ends the job if it can. Returns whether that, or anything else, has changed its state. */
bool relist_advance(struct relist *relist, struct account_sync *own,
                    const struct connected_accounts *connected);
/* These are NULL if there is no job. */
json_t *relist_state(const struct relist *relist, const struct reader *reader);
json_t *relist_report(const struct relist *relist, const struct account_sync *own,
                      const struct connected_summary *connected);
