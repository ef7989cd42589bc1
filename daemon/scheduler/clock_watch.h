/* Notices when the store's clock jumps, by comparing it with the time since this machine booted. */
#pragma once

#include <math.h>

enum { LEAST_CLOCK_JUMP = 30 }; /* seconds */

/* Bounds on how far the store's clock was ahead at the last look. */
struct clock_watch {
    double least_lead, most_lead;
};

#define NEW_CLOCK_WATCH ((struct clock_watch){-INFINITY, INFINITY})

/*
 * The store read `store_now` between `asked_at`, by clock_since_boot(), and now. Returns the
 * seconds by which its clock has jumped since the last look, negative if back, or 0. It logs a
 * jump.
 */
double clock_watch_look(struct clock_watch *watch, double asked_at, double store_now);
