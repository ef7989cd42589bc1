/* The tests of the Stripe source's parts that do no I/O. */
#pragma once

#include "tests/unit/lib/engine/test_engine.h"

/* These return how many failed. */
int test_signatures(void);
int test_breaker(void);
int test_timers(void);
int test_windows(void);
int test_fetch_plans(void);
int test_probe_cursors(void);
int test_row_counts(void);
