/*
 * Filling new plain columns in the rows that a table already has. It goes by key, one page to a
 * transaction, and writes only the rows that differ. `_tables` holds the position, so any pipeline
 * that has the stream goes on from there, for the rows of all accounts.
 */
#include "sql/fields.h"
#include "sql/private.h"
#include "sql/upkeep.h"

#include "common/clock.h"
#include "common/json.h"

#include <unistd.h>

#define PAGE_ROWS "250"

enum { LOCK_SECONDS = 5, LOCK_PAUSE_MICROSECONDS = 20000 };

struct fill {
    const struct stream *stream;
    bool is_of_history;
    double locked_since; /* on the monotonic clock; 0 unless its last page met a lock */
    struct refusal refusal;
};

static struct sql_name table_of(const struct sql_destination *db, const struct fill *fill)
{
    return fill->is_of_history ? sql_history_name(fill->stream->name)
                               : sql_table_name(db, fill->stream->name);
}

static void add_if_unfilled(struct sql_destination *db, const struct fill *fill)
{
    if (!json_flag_or(sql_table_schema(db, table_of(db, fill).text), "is_unfilled", false))
        return;
    db->fills = xreallocarray(db->fills, db->fill_count + 1, sizeof *db->fills);
    db->fills[db->fill_count++] = *fill;
}

void fill_plan(struct sql_destination *db)
{
    const struct catalog *catalog = db->request->catalog;

    db->fill_count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        add_if_unfilled(db, &(struct fill){.stream = &catalog->streams[i]});
        if (catalog->streams[i].has_history)
            add_if_unfilled(db,
                            &(struct fill){.stream = &catalog->streams[i], .is_of_history = true});
    }
}

/* Sets `*done` also if another run is at work on the table. A key's versions share a page. */
static bool fill_page(struct sql_destination *db, const struct fill *fill, bool *done,
                      struct error *error)
{
    struct sql_name table = table_of(db, fill);
    const char *stream = fill->stream->name;
    AUTO_JSON json_t *positions =
        sql_hold_columns(db, table.text, error)
            ? sql_query(db, stream, error,
                        "SELECT fill_id, fill_account FROM {schema}_tables WHERE name = $1 "
                        "AND fill_account IS NOT NULL FOR UPDATE SKIP LOCKED",
                        table.text, NULL)
            : NULL;
    const json_t *position = json_array_get(positions, 0);

    *done = !position;
    if (!position)
        return positions;

    AUTO_FREE char *fields = sql_field_assignments(db, stream, table.text, "t._raw_data");
    AUTO_FREE char *differ = sql_fields_differ(db, stream, table.text);
    AUTO_FREE char *pattern = xasprintf(
        "WITH page AS (SELECT id, _account_id FROM {table} WHERE (id, _account_id) > ($2, $3) "
        "ORDER BY id, _account_id LIMIT " PAGE_ROWS "), "
        "filled AS (UPDATE {table} AS t SET %s%s FROM page AS k "
        "WHERE t.id = k.id AND t._account_id = k._account_id AND %s) "
        "UPDATE {schema}_tables SET (fill_id, fill_account) = (SELECT id, _account_id FROM page "
        "ORDER BY id, _account_id OFFSET " PAGE_ROWS " - 1) WHERE name = $1 RETURNING fill_account",
        fill->is_of_history ? "_valid_to = t._valid_to" : "_synced_at = CURRENT_TIMESTAMP", fields,
        differ);
    AUTO_JSON json_t *moved = sql_query(db, table.text, error, pattern, table.text,
                                        sql_cell(position, 0), sql_cell(position, 1), NULL);

    *done = !sql_cell(json_array_get(moved, 0), 0);
    return moved;
}

/* Other pipelines write these rows too. The brief wait makes the fill, not them, give way. */
static bool commit_page(struct sql_destination *db, struct fill *fill, bool *done,
                        struct error *error)
{
    if (sql_end_transaction(db,
                            db->dialect->begin(db, true, error) &&
                                sql_execute(db, db->brief_waits, error) &&
                                fill_page(db, fill, done, error),
                            error)) {
        *fill = (struct fill){.stream = fill->stream, .is_of_history = fill->is_of_history};
        return true;
    }
    *done = false;
    if (!is_table_error(error))
        return false;
    if (fill->locked_since == 0)
        fill->locked_since = clock_monotonic();
    if (is_table_lock(error) && clock_monotonic() - fill->locked_since < LOCK_SECONDS) {
        sql_give_back(db);
        usleep(LOCK_PAUSE_MICROSECONDS);
        return sql_borrow(db, error);
    }
    upkeep_note(&fill->refusal, false, error);
    return true;
}

static bool work(struct sql_destination *db, void *item, double until, bool *done,
                 struct error *error)
{
    struct fill *fill = item;

    do
        if (!commit_page(db, fill, done, error))
            return false;
    while (!*done && !fill->refusal.at && clock_monotonic() < until);
    return true;
}

bool fill_advance(struct sql_destination *db, bool at_once, struct error *error)
{
    return upkeep_advance(db, UPKEEP_LIST(db->fills, db->fill_count, work), at_once, error);
}

bool fill_is_unfinished(const struct sql_destination *db)
{
    for (size_t i = 0; i < db->fill_count; i++)
        if (!db->fills[i].refusal.at)
            return true;
    return false;
}

bool fill_all(struct sql_destination *db, struct error *error)
{
    struct record_queue *queue = db->request->queue;

    fill_plan(db);
    while (fill_is_unfinished(db)) {
        if (queue && record_queue_is_stopping(queue))
            return true;
        if (!fill_advance(db, false, error))
            return false;
    }
    if (!db->fill_count)
        return true;
    *error = db->fills[0].refusal.cause;
    return error_prefix(error, "cannot fill the new columns of stream \"%s\"",
                        db->fills[0].stream->name);
}

void fill_add_owed(const struct sql_destination *db, json_t *lines)
{
    for (size_t i = 0; i < db->fill_count; i++)
        upkeep_add_owed(db, &db->fills[i].refusal, db->fills[i].stream->name,
                        "the filling of new columns", lines);
}
