/*
 * The backfill of one account: first loads, sweeps and re-lists. A page that Stripe refuses becomes
 * owed work, or gets its stream skipped. Other failures go to account_take_failure.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Plans the listings from the checkpoint. `platform` is NULL for the key's own account. */
void backfill_init(struct backfill *backfill, struct account *account,
                   const struct backfill *platform);
void backfill_release(struct backfill *backfill);
/* Makes up for all dropped fetches. Call it after client_wait, before saving any state. */
void backfill_take_dropped(struct backfill *backfill);
/* Saves the listings that have changed. */
void backfill_save(struct backfill *backfill);

void backfill_start_due_walks(struct backfill *backfill, int64_t now);
/* Sends one request, or takes one step, if it can. */
bool backfill_pump(struct backfill *backfill);
/* Whether more can be done in this run. */
bool backfill_is_active(const struct backfill *backfill);
bool backfill_is_unfinished(const struct backfill *backfill);
/* Whether every first load is over, or has come as far as Stripe allows. */
bool backfill_is_loaded(const struct backfill *backfill);
/* Stripe's time at which the next walk is due; or NO_BOUND. */
int64_t backfill_due_at(const struct backfill *backfill);
/* If no stream at all can be read, the reason for one of them; else NULL. */
const struct stream_block *backfill_refusal_of_all(const struct backfill *backfill);
/* By resource index: when the latest whole walk over it began, or 0. The caller frees the array. */
int64_t *backfill_listed_at(const struct backfill *backfill);
