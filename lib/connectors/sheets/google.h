/* Requests to the Sheets API: signed in, within the quotas, and one at a time. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "engine/record_queue.h"

/* The codes of errors that callers tell apart. */
#define GOOGLE_IN_DOUBT "google_no_answer" /* the request may have taken effect */
#define GOOGLE_REFUSED "google_refused"    /* a 400: it had no effect */
#define GOOGLE_NOT_FOUND "spreadsheet_not_found"

/* Both outlive it. Once the feed, if any, is cut, a wait for a quota fails as "interrupted". */
struct google *google_new(const json_t *config, struct record_queue *queue);
void google_free(struct google *google);

/* Gets an access token, unless it has one. The calls below do so by themselves. */
bool google_sign_in(struct google *google, struct error *error) MUST_CHECK;

/* A path follows "/v4/spreadsheets". An answer is minified JSON. This one retries. */
bool google_get(struct google *google, const char *path, struct buffer *answer, struct error *error)
    MUST_CHECK;
/* Waits for the quota of writes. It is apart so that a write can follow its reads at once. */
bool google_await_write(struct google *google, struct error *error) MUST_CHECK;
/* Makes one attempt, in which the request may arrive twice. With a body it is a POST. */
bool google_call(struct google *google, const char *path, const char *body, struct buffer *answer,
                 struct error *error) MUST_CHECK;
/* The same, but it arrives once at most. */
bool google_post_once(struct google *google, const char *path, const char *body,
                      struct buffer *answer, struct error *error) MUST_CHECK;
/* If another attempt is worthwhile after this many failures, waits until it is due. */
bool google_back_off(struct google *google, int failures, struct error *error);
