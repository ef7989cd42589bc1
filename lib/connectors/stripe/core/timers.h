/*
 * When stored rows will change by the clock, as a coupon does at its `redeem_by`. A timer stands
 * for all of a stream's rows in a span of `created`, so that a stream needs only a few however many
 * rows are waiting. When one is due the backfill lists its span, and the rows that have not yet
 * turned set new timers. No I/O.
 */
#pragma once

#include "connectors/stripe/catalog/resource.h"

#include <stdint.h>

enum { TIMER_LIMIT = 12 }; /* for each stream, not counting those that are taken */

struct timer {
    const struct resource *resource;
    int64_t due;     /* no row turns before this time */
    int64_t gte, lt; /* of the rows' `created` */
    bool is_taken;   /* by the walk under way. It stays until that walk is over */
};

/* Start zeroed. */
struct timers {
    struct timer *all; /* in order of `due` */
    size_t count;
};

void timers_release(struct timers *timers);
/* NULL if there are none. */
json_t *timers_to_json(const struct timers *timers);
void timers_from_json(struct timers *timers, const json_t *json, const struct resources *resources);

/* Past the limit, merges the two timers whose times are closest, seen from `now`. */
void timers_add(struct timers *timers, struct timer timer, int64_t now);
/* INT64_MAX if the stream has no timer. */
int64_t timers_due_at(const struct timers *timers, const struct resource *resource);
/* The first due timer, widened by the due ones that it overlaps. One must be due. */
struct timer timers_due_span(const struct timers *timers, const struct resource *resource,
                             int64_t now);
/* A walk over `span` begins at the time `span->due`, and takes the due timers that it covers. */
void timers_take(struct timers *timers, const struct timer *span);
/* That walk is over. Timers that were not due when it `began` wait at least `pause` from then. */
void timers_finish(struct timers *timers, const struct resource *resource, int64_t began,
                   int64_t pause);
