/* The status of a listing's streams: reports it, and decides which to skip when Stripe refuses. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Whether a requested re-list could not read a stream that the account does not skip. */
bool stream_has_failed(const struct listing *listing, const struct selected_stream *selected);
bool listing_has_readable_streams(const struct listing *listing);
/* Whether all of its streams are skipped, even if they are being retried just now. */
bool listing_is_skipped(const struct listing *listing);
/* Sends a stream_status message for each stream. */
void listing_announce(const struct listing *listing);
/* Marks the stream as wanted by the listing and by the events, unless it is blocked. */
void listing_update_wanted(struct listing *listing, const struct selected_stream *selected);
/* Takes the streams at or below `resource` out of a requested re-list, as not read. */
void listing_block(struct listing *listing, const struct resource *resource, const json_t *cause);
/* After a refused page, takes out the streams that may be skipped. May free the windows. */
void listing_skip_streams(struct listing *listing, const struct reply *reply, struct retry retry);
