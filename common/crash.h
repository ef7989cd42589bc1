/*
 * Crash points, which only a build with --enable-crash-points has. Each function that makes a
 * change durable names one. While a test listens at SYNCD_CRASH_SOCKET, the thread reports there
 * just before the change and just after it, and waits for the test to kill it or to hang up.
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
