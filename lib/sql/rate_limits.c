/* The rate limit that runs of `syncd sync` share through their destination. */
#include "sql/private.h"

#include "common/json.h"

#include <math.h>

void *sql_open_reserver(const struct destination_request *request, struct error *error)
{
    return sql_connect(request, CONNECT_TO_RESERVE, NULL, error);
}

/*
 * Uses one statement and no transaction, so that a frozen process holds no lock. A reservation more
 * than ten minutes ahead means that the clock was set back, and is dropped. Requests to the source
 * wait for this call, so its commit does not wait for the disk.
 */
bool sql_reserve(void *handle, uint64_t key, double seconds, double *wait, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(
        handle, NULL, error,
        "INSERT INTO {schema}_budgets AS b VALUES (CAST($1 AS bigint), {now} + CAST($2 AS bigint)) "
        "ON CONFLICT (bucket) DO UPDATE SET free_at = "
        "CASE WHEN b.free_at - {now} BETWEEN 0 AND 600000000 "
        "THEN b.free_at + CAST($2 AS bigint) ELSE excluded.free_at END "
        "RETURNING free_at - {now}{unflushed}",
        sql_digits((int64_t)(key >> 1)).text, sql_digits((int64_t)(seconds * 1e6)).text, NULL);

    *wait = fmax((double)sql_number(json_array_get(rows, 0), 0) / 1e6 - seconds, 0);
    return rows;
}
