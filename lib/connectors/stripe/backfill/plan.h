/* Decides which streams share a listing, and restores each listing from the checkpoint. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* `relist` is NULL for the account's regular listings. */
void listings_plan(struct backfill *backfill, const struct relist_request *relist);
/* Starts a new load of each skipped stream whose backoff is over. */
void listings_retry(struct backfill *backfill);
/* Makes all of the account's refused pages and fetches due at once. */
void listings_retry_now(struct backfill *backfill);
