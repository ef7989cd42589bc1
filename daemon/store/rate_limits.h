/* The rate limits that daemons share. Only a shared store has them. */
#pragma once

#include "store/transaction.h"

/*
 * Books a bucket's next free microseconds, and returns how many pass until they begin. It is one
 * statement, for store_submit_statement.
 */
int64_t rate_limits_reserve(struct transaction *transaction, int64_t bucket, int64_t microseconds);
