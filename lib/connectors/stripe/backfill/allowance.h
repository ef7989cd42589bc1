/*
 * Holds back the walks that must not simply run. A view that costs a request for each parent goes
 * after every other load, and keeps within the reads that Stripe allots the account: 500 for each
 * transaction in 30 days, and at least 10,000. A stream that the API version lacks is never asked
 * for. A walk that is held for either reason is owed, with that reason, unless it is deferred;
 * see listing.h.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* The most requests that such views may make in 30 days. Pure. */
int64_t allowance_share(int64_t allowance, bool polls_all_month);
/* Whether the walk may request its next page. May send a request of its own, or block streams. */
bool allowance_admits(struct listing *listing);
/* Counts the request that a listed parent costs. */
void allowance_charge(struct listing *listing);
/* The reads that Stripe allows in 30 days to an account with this many transactions in them. */
int64_t allowance_for(const struct stripe_config *config, int64_t transactions);
