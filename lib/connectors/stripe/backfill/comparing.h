/*
 * Which walks compare their records with the stored rows, and so write only what differs: all but
 * loads, if the destination allows it. See engine/compare.h.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

bool listing_is_verify(const struct listing *listing);
bool listing_may_compare(const struct listing *listing);
/* Call one of these when a walk has been started, or restored. */
void listing_start_comparing(struct listing *listing);
void listing_resume_comparing(struct listing *listing);
/* Tells the walk's fetches how to compare. False while the walk must wait for older requests. */
bool listing_prepare_comparing(struct listing *listing);
/* Call this just before the walk's end is saved. */
void listing_end_comparing(struct listing *listing);
