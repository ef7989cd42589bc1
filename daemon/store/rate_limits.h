/* The rate limits that daemons share. Only a shared store has them. */
#pragma once

#include "store/transaction.h"

struct booking {
    int64_t bucket, microseconds;
    int64_t wait; /* the microseconds that pass until those begin */
};

/*
 * Books the buckets' next free microseconds, and sets each `wait`. It is one statement, for
 * store_submit_statement.
 */
void rate_limits_reserve(struct transaction *transaction, struct booking *bookings, size_t count);
