#include "store/rate_limits.h"

#include "common/json.h"

#define CLOCK "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"

/* A booking that is ten minutes off comes from a clock that has been set back. */
int64_t rate_limits_reserve(struct transaction *transaction, int64_t bucket, int64_t microseconds)
{
    const json_t *booking = transaction_row(
        transaction,
        "INSERT INTO syncd.budgets AS held VALUES ($bucket, " CLOCK " + $length)"
        " ON CONFLICT (bucket) DO UPDATE SET free_at = CASE"
        " WHEN held.free_at - " CLOCK " BETWEEN 0 AND 600000000 THEN held.free_at + $length"
        " ELSE excluded.free_at END RETURNING greatest(free_at - $length - " CLOCK ", 0) AS wait",
        json_pack("{sI sI}", "bucket", (json_int_t)bucket, "length", (json_int_t)microseconds));

    return json_int_or(booking, "wait", 0);
}
