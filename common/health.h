/*
 * The health of the process as a whole: problems such as a full disk. Any thread notes a problem
 * where it meets it. Nothing clears a problem; it expires once it is no longer being noted.
 */
#pragma once

#include "common/error.h"

/* Replaces an earlier problem with the same code. A `disabling` problem stops all work. */
void health_note(const struct error *error, bool disabling);
/* Notes a problem if this errno value says that no file descriptor is left. */
void health_note_errno(int problem);

/* Fails if a disabling problem was noted in the last few seconds. */
bool health_check(struct error *error) MUST_CHECK;
/* The problems of the last hour, as an array of {"code", "message", "hint", "last_seen_at"}. */
json_t *health_list(void);
