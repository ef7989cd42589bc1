/* When a listing's next walk is due, what kind it is, and what a finished walk leaves behind. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Stripe's time at which the next walk is due: 0 for unfinished work, NO_BOUND for never. */
int64_t listing_due_at(const struct listing *listing);
/* Whether the listings of the requested re-list are over. */
bool listings_have_relisted(const struct backfill *backfill);
void listing_start_if_due(struct listing *listing, int64_t now);
/* Notes what the schedule needs to know about a listed object. */
void listing_observe(struct listing *listing, struct slice object, int64_t created);
void listing_end_walk(struct listing *listing);
/* Schedules a re-list of the streams of the queue's dropped fetches, and clears those. */
void listings_owe_relists(struct backfill *backfill, struct fetch_queue *fetches);
/* The same for a listing's own queue. A requested re-list reports the streams as not read. */
void listing_take_dropped(struct listing *listing);
/* How many requests the listing makes in 30 idle days. */
double listing_idle_reads(const struct listing *listing);
