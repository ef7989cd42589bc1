/* Commands that do the same to several pipelines, which are given by id or by a selector. */
#pragma once

#include "ctl/selector.h"

/* For a `struct subcommand` whose flags have SELECTOR_FLAG. */
#define TAKES_TARGETS .command.arguments = "ID...|-l SELECTOR", .command.most_arguments = SIZE_MAX

/* An array of the pipelines' ids. NULL if there are none, or both ids and a selector are given. */
json_t *targets_find(struct session *session, struct error *error) MUST_CHECK;
/*
 * Sends the request to each pipeline, with `request.path` after its own, and goes on past those
 * that refuse. Prints the answers as JSON, or else `done` (if not NULL) and each id.
 */
bool targets_send(struct session *session, const json_t *ids, struct request request,
                  const char *done, struct error *error) MUST_CHECK;
bool targets_set_desired_status(struct session *session, const char *status, const char *done,
                                struct error *error) MUST_CHECK;
