/*
 * Reserves workers' requests to their source in a shared store, which workers may not open. Those
 * that are asked for during one statement share the next.
 */
#pragma once

#include "scheduler/pool.h"
#include "store/store.h"

struct reservations;

/* Both are borrowed. */
struct reservations *reservations_new(struct store *store, struct pool *pool);
/* The store must have been closed. */
void reservations_free(struct reservations *reservations);

/* Answers the worker through pool_answer_reservation, unless the store fails. */
void reservations_book(struct reservations *reservations, pid_t worker,
                       struct reservation reservation);
