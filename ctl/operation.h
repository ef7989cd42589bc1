/* Requests that make the daemon run the engine, and that answer with a stream of its messages. */
#pragma once

#include "ctl/session.h"

/*
 * POSTs to the session's path, and shows the messages as they come: as NDJSON, or as logs, the
 * verdicts of checks and progress. Fails, never with ERROR_INVALID, if the run does.
 */
bool operation_run(struct session *session, struct error *error) MUST_CHECK;

/*
 * For a command that TAKES_TARGETS and --only: runs `step`, such as "/check", on each pipeline. One
 * is shown as above, and several get a line each. `failed` ends "2 of 5 pipelines ...".
 */
bool operation_run_step(struct session *session, const char *step, const char *failed,
                        struct error *error) MUST_CHECK;
