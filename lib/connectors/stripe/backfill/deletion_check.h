/*
 * The deletion check that ends a walk. Stored rows that it has neither written nor confirmed were
 * not listed, so Stripe is asked about each. If the table is locked, the check is retried later.
 * While events follow a stream, a scheduled re-list spares the rows that no list shows: payment
 * methods, those that cannot be deleted, and those that core/referenced.h vouches for.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Whether any stream has a stored row with a stamp of at least `from`. */
bool listing_has_rows(struct listing *listing, int64_t from);
/* Checks the next batch of rows. False when there are no more. */
bool listing_check_stale_rows(struct listing *listing);
