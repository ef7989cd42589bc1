/*
 * The rate limiter: token buckets by name, in memory that the daemon shares with its workers, so
 * that all pipelines of an account draw on the same buckets. A bucket is updated atomically, so a
 * worker that dies or freezes holds no lock. Thread-safe. Only creating or attaching can fail.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct rate_limiter;

/* Every bucket starts full. */
struct rate_limiter *rate_limiter_new(struct error *error) MUST_CHECK;
/* The descriptor (close-on-exec) that another process passes to rate_limiter_attach. */
int rate_limiter_descriptor(const struct rate_limiter *limiter);
/* Takes ownership of the descriptor. */
struct rate_limiter *rate_limiter_attach(int descriptor, struct error *error) MUST_CHECK;
void rate_limiter_free(struct rate_limiter *limiter);

/* Shares the buckets through the store or the destination, among processes that share no memory. */
struct reserver {
    /*
     * Reserves the bucket's next free `seconds`, and returns the seconds until they begin. Returns
     * a negative number if the shared bucket is unreachable; no request is then made until it is
     * back.
     */
    double (*reserve)(void *context, uint64_t key, double seconds);
    void *context;
};

/* From now on each token must also be reserved, a few at a time. NULL turns that off. */
void rate_limiter_set_reserver(struct rate_limiter *limiter, const struct reserver *reserver);

/* One limit that a request is subject to. */
struct quota {
    uint64_t key; /* a hash of its name */
    double rate;  /* requests a second */
};

/* `now` is clock_monotonic(). */

/*
 * Takes a token from each bucket and returns 0, or takes none and returns the seconds to wait. The
 * last quota must be the widest: every request under the others counts against it too.
 */
double rate_limiter_take(struct rate_limiter *limiter, const struct quota *quotas, size_t count,
                         double now);
/* The seconds until all these buckets are full; 0 if they are, so that tokens are going unused. */
double rate_limiter_until_full(struct rate_limiter *limiter, const struct quota *quotas,
                               size_t count, double now);
/* Lowers the bucket's rate after a 429. The rate recovers by itself. */
void rate_limiter_slow_down(struct rate_limiter *limiter, const struct quota *quota, double now);
/* Halves the bucket's rate for long, after a 429 that may also have hit more important traffic. */
void rate_limiter_back_off(struct rate_limiter *limiter, const struct quota *quota, double now);
/* These two carry a backoff from one run to the next. The longer it has left, the lower the rate.
 */
double rate_limiter_backoff_left(struct rate_limiter *limiter, const struct quota *quota,
                                 double now);
void rate_limiter_back_off_for(struct rate_limiter *limiter, const struct quota *quota,
                               double seconds, double now);
