/*
 * Crash points for tests, compiled in only with --enable-crash-points. Each function that makes a
 * durable change has a crash point. If a test listens at SYNCD_CRASH_SOCKET, the thread reports
 * there just before and just after the change, and waits for the test to kill it or hang up.
 */
#pragma once

#include "config.h"

#define CRASH_VARIABLE "SYNCD_CRASH_SOCKET"

const char *crash_before(const char *point);
void crash_after(const char *const *point);
/* `point` if the statement commits a write, and otherwise NULL. */
const char *crash_if_committing(const char *point, const char *sql);

#ifdef CRASH_POINTS
/* The change is what follows, up to the end of the block. NULL stands for no change. */
#define CRASH_AROUND(point)                                                                        \
    __attribute__((cleanup(crash_after), unused)) const char *const crash_point =                  \
        crash_before(point)
#else
#define CRASH_AROUND(point) (void)0
#endif

/* For a function that every statement of a connection goes through. */
#define CRASH_AROUND_SQL(point, sql) CRASH_AROUND(crash_if_committing(point, sql))
