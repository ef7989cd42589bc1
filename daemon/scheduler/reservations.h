/* Books workers' requests to Stripe in a shared store, which they may not open themselves. */
#pragma once

#include "scheduler/runner.h"

/* Answers a worker's `borrow` message, through pool_lend. */
void loans_book(struct crew *crew, json_t *request);
