#include "store/rate_limits.h"

#include "common/json.h"

#include <stdio.h>
#include <sys/param.h>

#define CLOCK "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"

struct bucket_key {
    char text[24];
};

static struct bucket_key key_of(int64_t bucket)
{
    struct bucket_key key;

    snprintf(key.text, sizeof key.text, "%lld", (long long)bucket);
    return key;
}

/* Adds to the bucket's number in `sums`, and returns what that was before. */
static int64_t add_to(json_t *sums, int64_t bucket, int64_t more)
{
    int64_t before = json_int_or(sums, key_of(bucket).text, 0);

    json_object_set_new(sums, key_of(bucket).text, json_integer(before + more));
    return before;
}

/*
 * The buckets are locked in order, so daemons cannot deadlock. A booking that is ten minutes off
 * comes from a clock that has been set back.
 */
void rate_limits_reserve(struct transaction *transaction, struct booking *bookings, size_t count)
{
    AUTO_JSON json_t *lengths = json_object();
    AUTO_JSON json_t *starts = json_object();
    const json_t *row;
    size_t i;

    for (i = 0; i < count; i++)
        add_to(lengths, bookings[i].bucket, bookings[i].microseconds);

    const json_t *rows = transaction_rows(
        transaction,
        "INSERT INTO syncd.budgets AS held SELECT key::bigint, " CLOCK " + value::bigint"
        " FROM jsonb_each_text(CAST($lengths AS jsonb)) ORDER BY 1"
        " ON CONFLICT (bucket) DO UPDATE SET free_at = CASE"
        " WHEN held.free_at - " CLOCK " BETWEEN 0 AND 600000000"
        " THEN held.free_at + (CAST($lengths AS jsonb) ->> held.bucket::text)::bigint"
        " ELSE excluded.free_at END RETURNING bucket, free_at - " CLOCK " AS ends_in",
        json_pack("{sO}", "lengths", lengths));

    json_array_foreach (rows, i, row) {
        int64_t bucket = json_int_or(row, "bucket", 0);
        int64_t length = json_int_or(lengths, key_of(bucket).text, 0);

        add_to(starts, bucket, MAX(json_int_or(row, "ends_in", 0) - length, 0));
    }
    for (i = 0; i < count; i++)
        bookings[i].wait = add_to(starts, bookings[i].bucket, bookings[i].microseconds);
}
