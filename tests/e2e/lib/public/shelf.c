#include "shelf.h"

#include <sqlite3.h>
#include <stdbool.h>

/* A row with no data is a deletion. */
static const char tables[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
    "CREATE TABLE IF NOT EXISTS shelf (stream, account, id, parent, stamp, data,"
    " PRIMARY KEY (stream, account, id));"
    "CREATE TABLE IF NOT EXISTS pruned (stream, account, parent, stamp);"
    "CREATE TABLE IF NOT EXISTS checkpoint (text)";

static const char *const rules[][2] = {
    [SYNCD_PUT] = {"INSERT INTO shelf SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE NOT EXISTS (SELECT 1"
                   " FROM pruned WHERE stream = ?1 AND account = ?2 AND parent = ?4 AND stamp > ?5)"
                   " ON CONFLICT DO UPDATE SET parent = ?4, stamp = ?5, data = ?6"
                   " WHERE stamp < ?5 OR (stamp = ?5 AND data IS NOT NULL)"},
    [SYNCD_DELETE] = {"INSERT INTO shelf VALUES (?1, ?2, ?3, ?4, ?5, NULL)"
                      " ON CONFLICT DO UPDATE SET stamp = ?5, data = NULL WHERE stamp <= ?5"},
    [SYNCD_PRUNE] = {"INSERT INTO pruned VALUES (?1, ?2, ?4, ?5)",
                     "DELETE FROM shelf WHERE stream = ?1 AND account = ?2 AND parent = ?4"
                     " AND stamp < ?5 AND data IS NOT NULL"},
};

static sqlite3_stmt *prepare(sqlite3 *database, const char *sql, const struct syncd_change *values)
{
    const char *texts[] = {values->stream, values->account_id, values->id, values->parent_id,
                           NULL,           values->data};
    sqlite3_stmt *statement;

    sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    for (int i = 0; i < 6; i++)
        sqlite3_bind_text(statement, i + 1, texts[i], -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 5, values->stamp);
    return statement;
}

static bool execute(sqlite3 *database, const char *sql, const struct syncd_change *values)
{
    sqlite3_stmt *statement = prepare(database, sql, values);
    bool is_done = sqlite3_step(statement) == SQLITE_DONE;

    sqlite3_finalize(statement);
    return is_done;
}

static const char *text_at(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

static enum syncd_status status_of(sqlite3 *database, struct syncd_call *call, bool is_done)
{
    return is_done ? SYNCD_OK : syncd_fail(call, SYNCD_FAILED, sqlite3_errmsg(database));
}

static enum syncd_status load(void *context, struct syncd_call *call)
{
    sqlite3 **database = context;

    if ((!*database && sqlite3_open(syncd_setting(call, "path"), database) != SQLITE_OK) ||
        sqlite3_busy_timeout(*database, 10000) != SQLITE_OK ||
        sqlite3_exec(*database, tables, NULL, NULL, NULL) != SQLITE_OK)
        return status_of(*database, call, false);

    sqlite3_stmt *stored =
        prepare(*database, "SELECT text FROM checkpoint", &(struct syncd_change){0});

    if (sqlite3_step(stored) == SQLITE_ROW)
        syncd_checkpoint(call, text_at(stored, 0));
    return status_of(*database, call, sqlite3_finalize(stored) == SQLITE_OK);
}

static enum syncd_status store(void *context, struct syncd_call *call,
                               const struct syncd_change *const *changes, size_t count,
                               const char *checkpoint)
{
    sqlite3 *database = *(sqlite3 **)context;
    struct syncd_change last = {.data = checkpoint};
    bool is_done = execute(database, "BEGIN IMMEDIATE", &last);

    for (size_t i = 0; i < count; i++)
        for (size_t n = 0; n < 2 && rules[changes[i]->kind][n]; n++)
            is_done = is_done && execute(database, rules[changes[i]->kind][n], changes[i]);
    return status_of(
        database, call,
        is_done &&
            execute(database, "REPLACE INTO checkpoint (rowid, text) VALUES (1, ?6)", &last) &&
            execute(database, "COMMIT", &last));
}

static enum syncd_status list(void *context, struct syncd_call *call,
                              const struct syncd_query *query)
{
    sqlite3 *database = *(sqlite3 **)context;
    sqlite3_stmt *rows = prepare(
        database,
        "SELECT id, parent FROM shelf WHERE stream = ?1 AND account = ?2 AND id > ?3"
        " AND stamp < ?5 AND data IS NOT NULL ORDER BY id LIMIT ?7",
        &(struct syncd_change){.stream = query->stream,
                               .account_id = query->account_id,
                               .id = syncd_setting(call, "never_pages") ? "" : query->after_id,
                               .stamp = query->before});

    sqlite3_bind_int64(rows, 7, (int64_t)query->limit);
    while (sqlite3_step(rows) == SQLITE_ROW)
        syncd_found(call, text_at(rows, 0), text_at(rows, 1));
    return status_of(database, call, sqlite3_finalize(rows) == SQLITE_OK);
}

const struct syncd_destination shelf = {
    .type = "shelf",
    .config_schema =
        "{\"required\": [\"path\"], \"properties\": {\"path\": {\"type\": \"string\"}}}",
    .load = load,
    .write = store,
    .list = list,
};
