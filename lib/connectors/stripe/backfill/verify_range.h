/*
 * A resync or a verify of a range of `created`. A clean verify must prove the whole range, so a
 * stream whose list cannot be narrowed to it is compared in full, and one whose copy does not cover
 * it fails. No I/O.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* The re-list, which may be NULL, if the stream's walk is to keep to its range; else NULL. */
const struct relist_request *range_for_stream(const struct reader *reader,
                                              const struct selected_stream *selected,
                                              const struct relist_request *relist);

/* Whether the listing is of a verify that was given a range, narrowed to it or not. */
bool range_is_verified(const struct listing *listing);
/* Why such a listing cannot prove its range, as the cause for listing_block; or NULL. */
json_t *range_shortfall(const struct listing *listing, int64_t now);
/* That cause, for a walk that has reached its `backfill_limit`. */
json_t *range_cut_by_limit(void);
/* Whether the stream is blocked for such a cause. */
bool range_has_blocked(const struct selected_stream *selected);
