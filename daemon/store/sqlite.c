/* The store's driver for SQLite. */
#include "store/driver.h"

#include "common/crash.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

EMBED(sqlite_migration_1, "migrations/sqlite/0001_start.sql");

static const struct migration migrations[] = {
    {"0001_start", sqlite_migration_1},
    {0},
};

static bool fail(sqlite3 *database, struct error *error)
{
    int code = sqlite3_errcode(database);

    error_set(error, ERROR_PASSING, "store_failed", "the store failed: %s",
              sqlite3_errmsg(database));
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_hint(error, "%s is damaged: restore it from a backup",
                          sqlite3_db_filename(database, "main"));
    if (code == SQLITE_FULL || code == SQLITE_IOERR)
        return error_hint(error, "see whether the disk that holds %s is full",
                          sqlite3_db_filename(database, "main"));
    return false;
}

static bool run_script(void *database, const char *sql, struct error *error)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK || fail(database, error);
}

static void close_database(void *database)
{
    sqlite3_stmt *statement;

    while ((statement = sqlite3_next_stmt(database, NULL)))
        sqlite3_finalize(statement);
    sqlite3_close(database);
}

static void *open_database(const char *path, struct error *error)
{
    /* SQLite would make the file readable by all. Its journal takes the same mode. */
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    sqlite3 *database;

    if (file < 0) {
        error_set(error, ERROR_BLOCKED, "store_failed", "cannot open the store %s: %m", path);
        return NULL;
    }
    close(file);
    if (sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
        fail(database, error);
    else if (run_script(database,
                        "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL;"
                        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                        "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 8388608",
                        error))
        return database;
    sqlite3_close(database);
    return NULL;
}

void *store_sqlite_open_copy(const char *path, struct error *error)
{
    sqlite3 *original, *copy = NULL;
    sqlite3_backup *backup = NULL;
    int code = sqlite3_open_v2(path, &original, SQLITE_OPEN_READONLY, NULL);

    /* A database with no name is a temporary file that goes with the connection. */
    if (code == SQLITE_OK && (code = sqlite3_open("", &copy)) == SQLITE_OK)
        backup = must_allocate(sqlite3_backup_init(copy, "main", original, "main"));
    if (backup)
        code = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    sqlite3_close(original);
    if (code == SQLITE_DONE)
        return copy;
    sqlite3_close(copy);
    error_set(error, ERROR_INVALID, "no_store", "cannot read the store %s: %s", path,
              sqlite3_errstr(code));
    return NULL;
}

/* Statements stay prepared, and the connection's own list of them is the cache. */
static sqlite3_stmt *prepare(sqlite3 *database, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    while ((statement = sqlite3_next_stmt(database, statement)))
        if (text_equal(sqlite3_sql(statement), sql))
            return statement;
    sqlite3_prepare_v3(database, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int position, const json_t *value)
{
    if (!value || json_is_null(value))
        return sqlite3_bind_null(statement, position);
    if (json_is_boolean(value))
        return sqlite3_bind_int(statement, position, json_is_true(value));
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, position, json_integer_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text(statement, position, json_string_value(value), -1, SQLITE_STATIC);
    return sqlite3_bind_text(statement, position, json_compact(value), -1, free);
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();

    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_t *value = json_null();

        if (type == SQLITE_INTEGER)
            value = json_integer(sqlite3_column_int64(statement, i));
        else if (type != SQLITE_NULL)
            value = json_string((const char *)sqlite3_column_text(statement, i));
        json_object_set_new_nocheck(row, sqlite3_column_name(statement, i), value);
    }
    return row;
}

static json_t *run_query(void *database, const char *sql, const json_t *parameters,
                         struct error *error)
{
    CRASH_AROUND_SQL("store.sqlite", sql);
    sqlite3_stmt *statement = prepare(database, sql);
    AUTO_JSON json_t *rows = json_array();
    int code = SQLITE_OK;

    if (!statement) {
        fail(database, error);
        return NULL;
    }
    for (int i = 1; code == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++)
        code =
            bind_value(statement, i,
                       json_object_get(parameters, sqlite3_bind_parameter_name(statement, i) + 1));
    if (code == SQLITE_OK)
        while ((code = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));
    if (code != SQLITE_DONE)
        fail(database, error);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return code == SQLITE_DONE ? json_incref(rows) : NULL;
}

const struct driver store_sqlite_driver = {
    .name = "sqlite",
    .migrations = migrations,
    .begin = "BEGIN IMMEDIATE",
    .now = "SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now",
    .lock_row = "",
    .skip_locked = "",
    .open = open_database,
    .close = close_database,
    .script = run_script,
    .query = run_query,
};
