#include "connectors/stripe/http/breaker.h"

#include <math.h>

/* More consecutive failures than random errors would explain. */
enum { STREAK = 5 };
static const double FIRST_BACKOFF = 0.25, LONGEST_BACKOFF = 8;

double breaker_backoff(int failures)
{
    return fmin(ldexp(FIRST_BACKOFF, failures - 1), LONGEST_BACKOFF);
}

void breaker_note_answer(struct breaker *breaker)
{
    *breaker = (struct breaker){.has_worked = true};
}

void breaker_note_failure(struct breaker *breaker, double now)
{
    if (!breaker->failures++)
        breaker->failing_since = breaker->probe_at = now;
}

bool breaker_is_calm(const struct breaker *breaker)
{
    return breaker->has_worked && breaker->failures < STREAK;
}

/*
 * After a recent success, only a few endpoints may be failing. Then only retries wait, so that the
 * other streams continue, and the first good response releases the retries.
 */
bool breaker_holds(const struct breaker *breaker, bool is_retry, double now, double retry_seconds)
{
    if (breaker->has_worked && now < breaker->failing_since + retry_seconds)
        return is_retry && breaker->failures >= STREAK;
    return breaker->failures > 0;
}

/* Random order, with retries last, so that broken endpoints cannot take all the probes. */
double breaker_turn(const struct breaker *breaker, bool is_retry, uintptr_t request_id)
{
    uint64_t mixed = (request_id + breaker->jitter_seed) * 0x9e3779b97f4a7c15;
    double jitter = (double)((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> 54) / 1024;

    return breaker->probe_at + breaker_backoff(breaker->probes + 1) * (is_retry + jitter) / 4;
}

void breaker_note_probe(struct breaker *breaker, double now, uint32_t random)
{
    breaker->probe_at = now + breaker_backoff(++breaker->probes);
    breaker->jitter_seed = random;
}

/* Counts only the time during which any request could have been the probe. */
bool breaker_gives_up(const struct breaker *breaker, double retry_seconds)
{
    return breaker->failures &&
           breaker->probe_at >= breaker->failing_since + retry_seconds * (1 + breaker->has_worked);
}
