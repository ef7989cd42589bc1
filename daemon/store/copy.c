#include "store/copy.h"

#include "common/buffer.h"
#include "common/file.h"
#include "common/json.h"
#include "store/migrate.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { ROWS_IN_A_PAGE = 50 };

/*
 * Each table's name and columns, its key, and that key as parameters. One side of a copy is always
 * SQLite, and its tables were made in an order that satisfies their foreign keys.
 */
static json_t *list_tables(struct transaction *sqlite)
{
    return transaction_rows(
        sqlite,
        "SELECT t.name, group_concat(c.name) AS columns, sql LIKE '%AUTOINCREMENT%' AS counted,"
        " group_concat(c.name) FILTER (WHERE c.pk) AS key,"
        " group_concat(char(36) || c.name) FILTER (WHERE c.pk) AS after"
        " FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'"
        " AND t.name NOT GLOB 'sqlite_*' AND t.name <> 'migrations'"
        " AND t.name NOT GLOB '*[^a-z0-9_]*' GROUP BY t.rowid ORDER BY t.rowid",
        NULL);
}

/* Bypasses transaction_rows, which would keep every page in memory until the transaction ends. */
static json_t *query(struct transaction *transaction, const char *sql, const json_t *parameters)
{
    return transaction_failed(transaction)
               ? NULL
               : transaction->driver->query(transaction->connection, sql, parameters,
                                            &transaction->error);
}

static json_t *read_page(struct transaction *from, const json_t *table, const json_t *last_row)
{
    AUTO_BUFFER struct buffer sql = {0};
    const char *key = json_text(table, "key");

    buffer_printf(&sql, "SELECT %s FROM %s", json_text(table, "columns"), json_text(table, "name"));
    if (last_row)
        buffer_printf(&sql, " WHERE (%s) > (%s)", key, json_text(table, "after"));
    buffer_printf(&sql, " ORDER BY %s LIMIT %d", key, ROWS_IN_A_PAGE);
    return query(from, sql.data, last_row);
}

static void write_page(struct transaction *to, const json_t *table, json_t *rows)
{
    AUTO_BUFFER struct buffer sql = {0};
    AUTO_JSON json_t *parameters = json_object();
    const char *column;
    json_t *row, *value;
    size_t i;

    buffer_printf(&sql, "INSERT INTO %s (%s) VALUES", json_text(table, "name"),
                  json_text(table, "columns"));
    json_array_foreach (rows, i, row) {
        const char *separator = i ? ", (" : " (";

        json_object_foreach (row, column, value) {
            AUTO_FREE char *name = xasprintf("%s_%zu", column, i);

            buffer_printf(&sql, "%s$%s", separator, name);
            json_object_set(parameters, name, value);
            separator = ", ";
        }
        buffer_printf(&sql, ")");
    }
    json_decref(query(to, sql.data, parameters));
}

static void copy_table(struct transaction *from, struct transaction *to, const json_t *table)
{
    json_t *page = read_page(from, table, NULL);

    while (json_array_size(page) && !transaction_failed(to)) {
        AUTO_JSON json_t *rows = page;

        write_page(to, table, rows);
        page = read_page(from, table, json_array_get(rows, json_array_size(rows) - 1));
    }
    json_decref(page);
    /* SQLite's counters follow the rows by themselves. */
    if (to->driver != &store_sqlite_driver && json_int_or(table, "counted", 0)) {
        const char *name = json_text(table, "name");
        AUTO_FREE char *sql = xasprintf(
            "SELECT setval(pg_get_serial_sequence('%s', 'id'), max(id)) FROM %s", name, name);

        transaction_rows(to, sql, NULL);
    }
}

static int64_t count_pipelines(struct transaction *transaction)
{
    return json_int_or(transaction_row(transaction, "SELECT count(*) AS n FROM pipelines", NULL),
                       "n", 0);
}

static void require_empty(struct transaction *to)
{
    if (!transaction_row(
            to, "SELECT id FROM pipelines UNION ALL SELECT id FROM credentials LIMIT 1", NULL))
        return;
    error_set(&to->error, ERROR_CONFLICT, "store_not_empty",
              "the target store already has pipelines or credentials");
    error_hint(&to->error, "name a new database with --store");
}

static int64_t copy_rows(struct direct *source, struct direct *target, copy_finisher *finish,
                         struct error *error)
{
    struct transaction *from = direct_begin_snapshot(source), *to = direct_begin(target);
    json_t *table, *tables;
    size_t i;

    if (!target->path)
        transaction_rows(to, "SET LOCAL idle_in_transaction_session_timeout = 0", NULL);
    migrate_store(to);
    require_empty(to);
    transaction_rows(to, "DELETE FROM settings", NULL);
    tables = list_tables(target->path ? to : from);
    json_array_foreach (tables, i, table)
        copy_table(from, to, table);
    /* The daemons that hold these leases work on the original store. A time of 0 would read as
     * none. */
    transaction_rows(to, "UPDATE jobs SET lease_until = 1 WHERE lease_until IS NOT NULL", NULL);
    if (finish)
        finish(to);

    int64_t count = count_pipelines(to);
    bool read = direct_end(source, error);

    to->is_dry_run = !read;
    return direct_end(target, error) && read ? count : -1;
}

int64_t copy_into_store(struct direct *source, const struct store_location *location,
                        copy_finisher *finish, struct error *error)
{
    struct transaction *from = direct_begin(source);

    if (json_array_size(migrate_list_applied(from)))
        migrate_store(from);
    if (!direct_end(source, error) || !direct_check(source, error))
        return -1;

    /* Open the target last, so that a bad source leaves no new store behind. */
    struct direct *store = direct_open(location, DIRECT_CREATING, from->keyring, error);
    int64_t count = store ? copy_rows(source, store, finish, error) : -1;

    direct_close(store);
    return count;
}

/* SQLite copies a store of any version, so a new syncd can take a backup before it migrates. */
static int64_t vacuum_into(struct direct *store, const char *path, struct error *error)
{
    int64_t count = count_pipelines(&store->transaction);

    transaction_rows(&store->transaction, "VACUUM INTO $path",
                     json_pack("{so}", "path", json_string_nocheck(path)));
    *error = store->transaction.error;
    return transaction_failed(&store->transaction) ? -1 : count;
}

static int64_t export_into(struct direct *store, const char *path, struct error *error)
{
    if (!direct_check(store, error))
        return -1;

    struct direct *backup =
        direct_open_file(path, DIRECT_EXISTING, store->transaction.keyring, error);
    int64_t count = -1;

    /* With a rollback journal, what is committed is in the one file. */
    if (backup) {
        transaction_rows(&backup->transaction, "PRAGMA journal_mode = DELETE", NULL);
        count = copy_rows(store, backup, NULL, error);
    }
    direct_close(backup);
    return count;
}

static bool cannot_write(const char *path, struct error *error)
{
    return error_set(error, ERROR_BLOCKED, "backup_failed", "cannot write the backup %s: %m", path);
}

int64_t copy_to_backup(struct direct *store, const char *path, struct error *error)
{
    if (access(path, F_OK) == 0) {
        error_set(error, ERROR_INVALID, "backup_exists", "%s exists already", path);
        error_hint(error, "name a new file: a backup never overwrites one");
        return -1;
    }
    AUTO_FREE char *draft = xasprintf("%s.partial-XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);

    if (file < 0) {
        cannot_write(path, error);
        return -1;
    }
    int64_t count = (store->path ? vacuum_into : export_into)(store, draft, error);

    if (count >= 0 && !file_publish(file, draft, path)) {
        cannot_write(path, error);
        count = -1;
    }
    if (count < 0)
        unlink(draft);
    close(file);
    return count;
}
