/*
 * The retry schedule of a piece of work that Stripe has refused: a page, a fetch, a poll or an
 * account. The schedule is saved with that work. See engine/owed.h. Times are Stripe's.
 */
#pragma once

#include "connectors/stripe/core/reader.h"

/* All zero if the work has not been refused. Owns `cause`. */
struct retry {
    int64_t since;   /* the first refusal */
    int64_t due;     /* the next try; 0 for at once */
    json_t *cause;   /* the last refusal, as error_show gives it */
    bool is_awaited; /* the refusal may be brief, so this run waits for the next try */
};

/* Notes a refusal, and schedules the next try at most `longest` seconds ahead. */
void retry_note(struct retry *retry, const struct reader *reader, const struct reply *reply,
                int64_t longest);
/* Schedules the next try as if a try had just failed. The run does not wait for it. */
void retry_put_off(struct retry *retry, const struct reader *reader, int64_t longest);
void retry_clear(struct retry *retry);

/* Whether the work may be tried now. If not, client_wait returns when it may. */
bool retry_is_due(const struct retry *retry, const struct reader *reader);
/* Whether the work keeps the run going: it may be tried now, or is awaited. */
bool retry_is_active(const struct retry *retry, const struct reader *reader);
/* Whether the work is to be reported as owed, and left to a later run. */
bool retry_is_owed(const struct retry *retry);

/* NULL if the work has not been refused. In a long list, most entries omit the cause. */
json_t *retry_to_json(const struct retry *retry, bool with_cause);
/*
 * `json` may be NULL. A missing cause is taken from `*last_cause`; a present one is stored there.
 */
void retry_from_json(struct retry *retry, const json_t *json, json_t **last_cause);

/* A summary of one stream's refused work. */
struct owed_tally {
    int64_t count, since, due;
    int64_t through;      /* the stream may lack changes after this time; or NO_BOUND */
    char what[300];       /* names the first piece */
    const json_t *cause;  /* of the first piece */
    const json_t *awaits; /* the cause of a piece that is awaited; or NULL */
};

#define EMPTY_TALLY ((struct owed_tally){.since = NO_BOUND, .due = NO_BOUND, .through = NO_BOUND})

/* Adds work that holds the stream's watermark at `through`. Only owed work is counted. */
void owed_tally_add(struct owed_tally *tally, const struct retry *retry, int64_t through,
                    const char *format, ...) PRINTF_LIKE(4, 5);
/* Appends the tally to `lines` as owed_to_json, unless nothing is owed. `stream` may be NULL. */
void owed_tally_report(const struct owed_tally *tally, const char *account_id, const char *stream,
                       json_t *lines);
