/*
 * A requested re-list, for a resync or a verify, over all accounts. Each account lists again
 * alongside its usual work. This module decides when all have finished, and gathers the result. A
 * stream that cannot be read is reported in the result, and does not fail the read.
 */
#pragma once

#include "connectors/stripe/connect/connected_accounts.h"

struct relist {
    const struct relist_request *request; /* NULL if no re-list was requested */
    json_t *result;                       /* by stream, once the re-list is done */
};

/* Call this before any account is opened, because it sets the reader's `relist`. */
void relist_init(struct relist *relist, struct reader *reader, const json_t *global);
void relist_release(struct relist *relist);
/* Ends the re-list if it can. Returns whether its state has changed. */
bool relist_advance(struct relist *relist, struct account_sync *own,
                    const struct connected_accounts *connected);
/* These two return NULL if no re-list was requested. */
json_t *relist_state(const struct relist *relist, const struct reader *reader);
json_t *relist_report(const struct relist *relist, const struct account_sync *own,
                      const struct connected_summary *connected);
