#include "store/migrate.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <string.h>

json_t *migrate_list_tables(struct transaction *transaction)
{
    json_t *rows = transaction_rows(transaction, transaction->driver->tables, NULL), *row;
    json_t *names = transaction_own(transaction, json_array());
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append(names, json_object_get(row, "name"));
    return names;
}

/* The tables that a migration makes are there exactly if it has been applied. */
static void check_tables(struct transaction *transaction, const struct migration *migration,
                         bool applied)
{
    static const char start[] = "CREATE TABLE ";
    const json_t *tables = migrate_list_tables(transaction);

    for (const char *at = migration->sql;
         !transaction_failed(transaction) && (at = strstr(at, start));) {
        at += strlen(start);

        AUTO_FREE char *name = xstrndup(at, strcspn(at, " ("));

        if (json_contains_text(tables, name) == applied)
            continue;
        error_set(&transaction->error, ERROR_BLOCKED, "store_damaged",
                  "the store is damaged: its table %s is %s", applied ? name : "migrations",
                  applied ? "missing" : "missing or incomplete");
        error_hint(&transaction->error, STORE_DAMAGE_HINT);
    }
}

static void apply(struct transaction *transaction, const struct migration *migration,
                  size_t version, const json_t *applied)
{
    AUTO_FREE char *checksum = xasprintf("%016" PRIx64, text_hash(0, migration->sql));

    if (applied && !text_equal(json_text(applied, "checksum"), checksum)) {
        error_set(&transaction->error, ERROR_BLOCKED, "migration_differs",
                  "the store's migration %s has another checksum than this program's",
                  migration->name);
        error_hint(&transaction->error, "run the build of syncd that made this store");
    }
    check_tables(transaction, migration, applied);
    if (applied || transaction_failed(transaction) ||
        !transaction->driver->script(transaction->connection, migration->sql, &transaction->error))
        return;
    transaction_rows(transaction,
                     "INSERT INTO migrations VALUES ($version, $name, $checksum, $now)",
                     json_pack("{sI ss ss}", "version", (json_int_t)version, "name",
                               migration->name, "checksum", checksum));
    transaction_notice(transaction, LOG_INFO, NULL, "applied migration %s", migration->name);
}

/* A sealed row finds a wrong key out at the start, even in a store that has no pipelines. */
static void check_key(struct transaction *transaction)
{
    json_t *row =
        transaction_row(transaction, "SELECT value FROM settings WHERE name = 'key_check'", NULL);
    AUTO_JSON json_t *nothing = json_object();

    if (!row)
        transaction_rows(
            transaction, "INSERT INTO settings VALUES ('key_check', $value)",
            json_pack("{sO}", "value",
                      transaction_seal(transaction, "settings", "key_check", nothing)));
    else if (!transaction_unseal(transaction, "settings", "key_check", json_text(row, "value"))) {
        error_set(&transaction->error, ERROR_BLOCKED, "wrong_key",
                  "the key file does not hold the key that this store is encrypted with");
        error_hint(&transaction->error,
                   "name the store's own key file with --key-file, or restore it from its backup");
    }
}

void migrate_store(struct transaction *transaction)
{
    const struct migration *migrations = transaction->driver->migrations;
    size_t known = 0;

    while (migrations[known].name)
        known++;
    if (transaction->driver->lock_schema)
        transaction->driver->script(transaction->connection, transaction->driver->lock_schema,
                                    &transaction->error);
    /* Before anything is written, so that a damaged store stays as it is. */
    if (!json_contains_text(migrate_list_tables(transaction), "migrations"))
        check_tables(transaction, migrations, false);
    transaction_rows(transaction,
                     "CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY,"
                     " name TEXT NOT NULL, checksum TEXT NOT NULL, applied_at BIGINT NOT NULL)",
                     NULL);

    json_t *applied =
        transaction_rows(transaction, "SELECT checksum FROM migrations ORDER BY version", NULL);

    if (json_array_size(applied) > known) {
        error_set(&transaction->error, ERROR_BLOCKED, "store_too_new",
                  "the store is at version %zu, newer than the %zu that this syncd knows",
                  json_array_size(applied), known);
        error_hint(&transaction->error, "upgrade syncd, or restore a backup of the older store");
    }
    for (size_t i = 0; i < known && !transaction_failed(transaction); i++)
        apply(transaction, &migrations[i], i + 1, json_array_get(applied, i));
    check_key(transaction);
}
