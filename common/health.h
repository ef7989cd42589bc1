/*
 * What ails the process as a whole, such as a full disk. Like the log, it is written wherever the
 * fault is met, by any thread. A trouble is not declared over: it lapses once it is no longer met.
 */
#pragma once

#include "common/error.h"

/* Replaces an earlier one with that code. A `disabling` one keeps work from being done. */
void health_note(const struct error *error, bool disabling);
/* Notes it if `problem`, an errno value, says that no file descriptor is left. */
void health_note_errno(int problem);

/* Fails if a disabling one was met in the last few seconds. */
bool health_check(struct error *error) MUST_CHECK;
/* Those of the last hour, as {"code", "message", "hint", "last_seen_at"}. */
json_t *health_list(void);
