#include "driver/backoff.h"

#include "common/clock.h"
#include "engine/owed.h"

#include <math.h>

int64_t backoff_count(int64_t failures, bool has_progressed)
{
    return has_progressed ? 1 : failures + 1;
}

double backoff_after_transient(int64_t failures, double chance)
{
    return fmin(exp2((double)failures - 1), 5 * MINUTE) * (1 - 0.25 * chance);
}

/* Even a refused key or a missing database may be back within seconds. */
double backoff_after_block(int64_t lasted, double chance)
{
    return backoff_spread((double)owed_pause(lasted, HOUR), chance);
}

double backoff_spread(double seconds, double chance)
{
    return seconds * (1 + 0.05 * chance);
}
