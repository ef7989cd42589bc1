/*
 * What a stream's views add to its status. A stream is read by its own listing, and by one more for
 * each view that shows its hidden rows. It is complete only when all of them are.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Whether a view's rows may be done without: most keys have no use for test clocks. */
bool stream_is_optional(const struct selected_stream *selected);
/* Whether every listing of the stream, for that re-list or for none, has finished its whole walk.
 */
bool views_have_loaded(const struct backfill *backfill, const struct resource *resource,
                       const struct relist_request *relist);
/* Whether a view that the stream needs is skipped. */
bool views_are_blocked(const struct backfill *backfill, const struct resource *resource);
/* Why one of the stream's views is deferred, as error_show gives it; or NULL. */
const json_t *views_deferral(const struct backfill *backfill, const struct resource *resource);
/* The oldest `listed_at` of the stream's views; 0 if one has not loaded, NO_BOUND if it has none.
 */
int64_t views_listed_at(const struct backfill *backfill, const struct resource *resource);
/* Adds the work that the stream's views still have, and holds the watermark back for it. */
void views_tally(const struct backfill *backfill, const struct resource *resource,
                 struct owed_tally *tally);
/* Adds one listing's refused pages and fetches, and its owed re-list. */
void listing_tally(const struct listing *listing, const struct resource *resource,
                   struct owed_tally *tally);
