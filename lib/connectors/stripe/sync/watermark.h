/* How far an account's copy is known to be complete, and the owed work that holds it back. */
#pragma once

#include "connectors/stripe/sync/account_sync.h"

/* Times are Stripe's, and 0 where no claim can be made. */
struct watermark {
    int64_t through;        /* a stream without events is current until a sweep is due */
    int64_t listed_at;      /* the oldest of the streams' last whole listings */
    int64_t retry_due;      /* the next try of any owed work; or NO_BOUND */
    json_t *owed;           /* an array of owed_to_json */
    json_t *warning;        /* an error as shown, while Events are refused; or NULL */
    const char *waiting_on; /* a refusal that the run is waiting out; or NULL */
};

/* Covers all streams that are not skipped. The caller releases the result. */
struct watermark watermark_of_account(const struct account_sync *sync);
void watermark_release(struct watermark *watermark);
#define AUTO_WATERMARK __attribute__((cleanup(watermark_release)))

/* The time up to which all changes to the stream are in the copy. */
int64_t watermark_of_stream(const struct listing *listing, const struct selected_stream *selected);
/* When the stream was last listed in full; 0 while a part of that listing may be owed. */
int64_t watermark_listed_at(const struct listing *listing, const struct selected_stream *selected);
