/*
 * Removing the changes that are older than `changes_retention`, a few at a time. Ages are by the
 * database's clock, which also set `changed_at`. Pipelines share the feed, so the longest retention
 * of those that have `changes` on counts. If none has, the remaining rows still go in their time.
 */
#include "sql/changes.h"
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"

#include <math.h>

enum { BATCH_ROWS = 1000, LONGEST_INTERVAL = 10 * MINUTE };

static void put_off(struct sql_destination *db)
{
    db->must_prune = false;
    db->next_pruning = clock_monotonic() + fmin((double)db->retention / 10, LONGEST_INTERVAL);
}

void changes_plan_pruning(struct sql_destination *db, int64_t oldest_age)
{
    put_off(db);
    db->must_prune = oldest_age > db->retention;
}

void changes_watch_age(struct sql_destination *db)
{
    db->must_prune |= db->has_feed && clock_monotonic() >= db->next_pruning;
}

/* clang-format off */
static const char PRUNE[] =
    "DELETE FROM {schema}_changes WHERE seq <= (SELECT max(seq) FROM "
    "(SELECT seq FROM {schema}_changes ORDER BY seq LIMIT CAST($1 AS bigint)) AS oldest) "
    "AND changed_at < (SELECT " TIME_OF("{now} / 1000000 - coalesce("
    "max(CAST(changes_retention AS bigint)), CAST($2 AS bigint))") " FROM {schema}_runners) "
    "RETURNING stream, seq";
/* clang-format on */

/* A refusal waits for the next round. Most likely, another pipeline is pruning the same rows. */
bool changes_prune(struct sql_destination *db, struct error *error)
{
    const json_t *row;
    size_t i;

    if (!db->must_prune)
        return true;

    AUTO_JSON json_t *rows =
        db->dialect->begin(db, true, error) && sql_execute(db, db->brief_waits ?: "", error)
            ? sql_query(db, NULL, error, PRUNE, sql_digits(BATCH_ROWS).text,
                        sql_digits(db->retention).text, NULL)
            : NULL;

    json_array_foreach (rows, i, row)
        changes_note_pruned(db, sql_cell(row, 0), sql_number(row, 1));

    bool done = sql_end_transaction(db, rows, error);

    if (!done || json_array_size(rows) < BATCH_ROWS)
        put_off(db);
    if (done || !is_table_error(error))
        return done;
    sink_log(db->request->sink, is_table_lock(error) ? LOG_DEBUG : LOG_WARN,
             "old rows of _changes were not removed: %s", error->message);
    return true;
}
