/* A client of the Sheets API: it signs in, keeps to the quotas, and sends one request at a time. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "engine/record_queue.h"

/* The codes of errors that callers tell apart. */
#define GOOGLE_IN_DOUBT "google_no_answer" /* the request may have taken effect */
#define GOOGLE_REFUSED "google_refused"    /* a 400: it had no effect */
#define GOOGLE_NOT_FOUND "spreadsheet_not_found"

/* Borrows both. Once the run is cut short, a wait for quota fails. `queue` may be NULL. */
struct google *google_new(const json_t *config, struct record_queue *queue);
void google_free(struct google *google);

/* Gets an access token if there is none yet. The calls below do so by themselves. */
bool google_sign_in(struct google *google, struct error *error) MUST_CHECK;

/* A GET, with retries. `path` follows "/v4/spreadsheets", and `answer` gets minified JSON. */
bool google_get(struct google *google, const char *path, struct buffer *answer, struct error *error)
    MUST_CHECK;
/* Waits for write quota. Call it before the reads that a write relies on, so they stay fresh. */
bool google_await_write(struct google *google, struct error *error) MUST_CHECK;
/* Makes one attempt, which libcurl may send twice. With a body the request is a POST. */
bool google_call(struct google *google, const char *path, const char *body, struct buffer *answer,
                 struct error *error) MUST_CHECK;
/* Like google_call, but the request arrives at most once. */
bool google_post_once(struct google *google, const char *path, const char *body,
                      struct buffer *answer, struct error *error) MUST_CHECK;
/* If another attempt is worthwhile after this many failures, waits until it is due. */
bool google_back_off(struct google *google, int failures, struct error *error);
