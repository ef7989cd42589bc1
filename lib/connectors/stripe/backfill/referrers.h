/*
 * The backfill's part in fetching rows that are known only by reference; see core/referenced.h.
 * References are noticed as the rows that hold them are read. So when a stream starts a new load,
 * or an upgrade adds the rule, the streams that refer to it are listed again.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Call it once the regular listings are planned, before the account's state is saved. */
void referrers_plan(struct backfill *backfill);
/* Tells the references which streams are loading, and lets go of those that need not wait. */
void referrers_note_loads(struct backfill *backfill);
