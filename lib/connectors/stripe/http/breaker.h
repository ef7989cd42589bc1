/*
 * A circuit breaker. While nothing gets through to Stripe, a client's requests take turns to probe
 * it, instead of each retrying alone. No I/O. Times are seconds on a monotonic clock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed breaker holds nothing back. */
struct breaker {
    bool has_worked;
    int failures, probes; /* since anything last worked */
    double failing_since, probe_at;
    uint32_t jitter_seed; /* decides who makes the next probe */
};

/* The pause after this many failures in a row. */
double breaker_backoff(int failures);

void breaker_note_answer(struct breaker *breaker);
void breaker_note_failure(struct breaker *breaker, double now);

/* Whether Stripe has answered, with no more than a few failures since. */
bool breaker_is_calm(const struct breaker *breaker);
/* Whether a request may go only as a probe. */
bool breaker_holds(const struct breaker *breaker, bool is_retry, double now, double retry_seconds);
/* When a held request may go, unless another probes first. `request_id` varies the jitter. */
double breaker_turn(const struct breaker *breaker, bool is_retry, uintptr_t request_id);
void breaker_note_probe(struct breaker *breaker, double now, uint32_t random);
/* Whether probes have failed for so long that the requests behind them should be given up. */
bool breaker_gives_up(const struct breaker *breaker, double retry_seconds);
