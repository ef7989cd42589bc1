/* A listing's form in the checkpoint. Each of its streams stores a copy under its own key. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Whether a stored state's numbers are safe to compute with. A user may have edited them. */
bool state_is_in_range(json_t *state);
/* What a stored state must be marked with to be valid for the stream. */
const char *stream_schema_digest(const struct reader *reader,
                                 const struct selected_stream *selected,
                                 const struct relist_request *relist);
/* `state` is that of any of its streams, or NULL. */
void listing_restore(struct listing *listing, const json_t *state);
/* A new block; NULL if the state has none. */
struct stream_block *stream_block_restore(const json_t *state);
json_t *listing_stream_state(const struct listing *listing, const struct selected_stream *selected);
void listing_save(struct listing *listing);
/* Whether the two listings have come equally far. */
bool listings_are_level(const struct listing *a, const struct listing *b);
