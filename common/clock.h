/* This machine's clocks, and times as text. Stripe's clock is tracked by the Stripe source. */
#pragma once

#include <stdint.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };

/* Seconds on a clock that never jumps, and that all processes of this machine share. */
double clock_monotonic(void);
/* Like clock_monotonic, but also counts while the machine is suspended. */
double clock_since_boot(void);
/* Milliseconds since 1970. */
int64_t clock_wall_ms(void);

/* Returned by value, so that `time_format(t).text` can be an argument. */
struct time_text {
    char text[40];
};

/* "2026-01-02T03:04:05Z" */
struct time_text time_format(int64_t seconds);
/* "2026-01-02T03:04:05.678Z" */
struct time_text time_format_ms(int64_t milliseconds);
/* "45s", "3m10s", "2h05m", "3d04h" */
struct time_text duration_format(double seconds);
