/* Reserves workers' requests to their source in a shared store, which workers may not open. */
#pragma once

#include "scheduler/pool.h"
#include "store/store.h"

/* Answers the worker through pool_answer_reservation, unless the store fails. */
void reservations_book(struct store *store, struct pool *pool, pid_t worker,
                       struct reservation reservation);
