/* The outcome of a command for each of several pipelines, and the exit status that they add up to.
 */
#pragma once

#include "ctl/session.h"

struct tally {
    const struct session *session;
    size_t count, successes;
    json_t *results; /* for -o json */
};

/* For `count` pipelines. Any that it never hears of count as failed. */
struct tally tally_begin(const struct session *session, size_t count);
/* Prints "id: text". `result` is what the JSON output shows of it. */
void tally_succeed(struct tally *tally, const char *id, const json_t *result, const char *text);
/* Prints the error. `result` may be NULL. */
void tally_fail(struct tally *tally, const char *id, const json_t *result,
                const struct error *error);
/*
 * Prints the JSON output, and frees the tally. Fails with "2 of 5 pipelines `failed`" unless all
 * have succeeded. If the work was not `is_complete`, `error` says why, and is printed first.
 */
bool tally_end(struct tally *tally, bool is_complete, const char *failed, struct error *error)
    MUST_CHECK;
