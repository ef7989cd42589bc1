/*
 * Request budgets: token buckets by name, in memory that the daemon shares with its workers, so
 * that all pipelines of an account draw on one. A bucket is a word updated atomically, so a worker
 * that dies or freezes holds no lock.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct rate_limiter;

/* A new, empty budget. */
struct rate_limiter *rate_limiter_new(struct error *error) MUST_CHECK;
/* The descriptor (close-on-exec) by which another process attaches to it. */
int rate_limiter_descriptor(const struct rate_limiter *limiter);
/* Takes the descriptor over. */
struct rate_limiter *rate_limiter_attach(int descriptor, struct error *error) MUST_CHECK;
void rate_limiter_free(struct rate_limiter *limiter);

/* Keeps the same buckets, in the store or the destination, for processes that share no memory. */
struct reserver {
    /*
     * Books the bucket's next free `seconds`, and returns the seconds until they begin, which are 0
     * or more. Negative if it cannot be reached; then no request is made until it can.
     */
    double (*reserve)(void *context, uint64_t key, double seconds);
    void *context;
};

/* From now on this process's tokens must be borrowed too, a few at a time. NULL ends that. */
void rate_limiter_set_reserver(struct rate_limiter *limiter, const struct reserver *reserver);

/* One limit that a request is subject to. */
struct quota {
    uint64_t key; /* a hash of its name */
    double rate;  /* requests a second */
};

/* `now` is clock_monotonic(). */

/*
 * Takes a token from each bucket and returns 0, or takes none and returns the seconds to wait. All
 * that counts against the other quotas must count against the last one too.
 */
double rate_limiter_take(struct rate_limiter *limiter, const struct quota *quotas, size_t count,
                         double now);
/* The seconds until all these buckets are full; 0 if they are, so that tokens are going unused. */
double rate_limiter_until_full(struct rate_limiter *limiter, const struct quota *quotas,
                               size_t count, double now);
/* Lowers the bucket's rate after a refusal. It recovers by itself. */
void rate_limiter_slow_down(struct rate_limiter *limiter, const struct quota *quota, double now);
