/* How long to wait before a run is tried again, in seconds. `chance` is random, from 0 to 1. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The failures in a row, after one more. A run that made progress first starts a new row. */
int64_t backoff_count(int64_t failures, bool has_progressed);
/* After so many transient errors in a row. */
double backoff_after_transient(int64_t failures, double chance);
/* After an error that may need a person, and has lasted so many seconds. */
double backoff_after_block(int64_t lasted, double chance);
/* A little more than `seconds`, so that pipelines which were made together drift apart. */
double backoff_spread(double seconds, double chance);
