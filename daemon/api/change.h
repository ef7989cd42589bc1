/*
 * Changes that must pass checks of their connections. One is first rehearsed, to learn which. Once
 * they have passed it is made afresh, so no transaction waits for the network, and what is stored
 * is what was checked.
 */
#pragma once

#include "api/call.h"

enum { LONGEST_CHECK = 60 }; /* seconds */

/* For a route whose work ends in change_propose. That work may be run several times. */
void handle_change(struct call *call);

/*
 * The result of such work. It consumes both: the `answer`, which is NULL after a failure, and an
 * array of engine requests that must succeed unless `skip_check` is set. While any has yet to, and
 * in a `dry_run`, the transaction is undone.
 */
json_t *change_propose(struct transaction *transaction, const json_t *arguments, json_t *answer,
                       json_t *checks);
/* Adds to the result of a PUT what it changes. `before` is NULL if it creates. */
json_t *change_describe(json_t *result, const json_t *before, const json_t *after);

/* A check of one side of a filled-in pipeline, or with NULL of both. `state`, its sync state or
 * NULL, tells which streams it has loaded. */
json_t *change_check(json_t *pipeline, const char *side, json_t *state);
