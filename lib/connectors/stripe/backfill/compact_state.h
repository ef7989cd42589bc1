/*
 * The compact form of a connected account's listings, since a pipeline may follow thousands of
 * accounts. Small idle streams share one history, and are identified by serial: a stream is loaded
 * if its serial is at most the account's and is not listed as denied.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Adds the listings to the account's state. */
void compact_state_write(const struct backfill *backfill, json_t *state);
/* A new reference to the stream's state in its usual form; NULL if it has not begun. */
json_t *compact_state_read(const struct backfill *backfill, const struct selected_stream *selected,
                           const struct relist_request *relist);
