#include "store/migrate.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "store/seal.h"

#include <inttypes.h>
#include <string.h>

static json_t *list_tables(struct transaction *transaction)
{
    json_t *rows = transaction_rows(transaction, transaction->driver->tables, NULL), *row;
    json_t *names = transaction_own(transaction, json_array());
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append(names, json_object_get(row, "name"));
    return names;
}

/* The tables that a migration makes are there exactly if it has been applied. */
static void check_tables(struct transaction *transaction, struct bundled migration, bool applied)
{
    static const char start[] = "CREATE TABLE ";
    const json_t *tables = list_tables(transaction);

    for (const char *at = migration.text;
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

static void apply(struct transaction *transaction, struct bundled migration, size_t version,
                  const json_t *applied)
{
    AUTO_FREE char *checksum = xasprintf("%016" PRIx64, text_hash(0, migration.text));

    if (applied && !text_equal(json_text(applied, "checksum"), checksum)) {
        error_set(&transaction->error, ERROR_BLOCKED, "migration_differs",
                  "the store's migration %s has a different checksum from this program's",
                  migration.name);
        error_hint(&transaction->error, "run the build of syncd that made this store");
    }
    check_tables(transaction, migration, applied);
    if (applied || transaction_failed(transaction) ||
        !transaction->driver->script(transaction->connection, migration.text, &transaction->error))
        return;
    transaction_rows(transaction,
                     "INSERT INTO migrations VALUES ($version, $name, $checksum, $now)",
                     json_pack("{sI ss ss}", "version", (json_int_t)version, "name", migration.name,
                               "checksum", checksum));
    transaction_notice(transaction, LOG_INFO, NULL, "applied migration %s", migration.name);
}

size_t migrate_count_known(const struct driver *driver)
{
    size_t count = 0;

    while (bundle_file(driver->migrations, count).name)
        count++;
    return count;
}

json_t *migrate_list_applied(struct transaction *transaction)
{
    if (!json_contains_text(list_tables(transaction), "migrations"))
        return transaction_own(transaction, json_array());
    return transaction_rows(transaction, "SELECT * FROM migrations ORDER BY version", NULL);
}

void migrate_store(struct transaction *transaction)
{
    const char *migrations = transaction->driver->migrations;
    size_t known = migrate_count_known(transaction->driver);

    if (transaction->driver->lock_schema)
        transaction->driver->script(transaction->connection, transaction->driver->lock_schema,
                                    &transaction->error);

    const json_t *applied = migrate_list_applied(transaction);

    /* Before anything is written, so that a damaged store stays as it is. */
    if (!json_array_size(applied))
        check_tables(transaction, bundle_file(migrations, 0), false);
    transaction_rows(transaction,
                     "CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY,"
                     " name TEXT NOT NULL, checksum TEXT NOT NULL, applied_at BIGINT NOT NULL)",
                     NULL);
    if (json_array_size(applied) > known) {
        error_set(&transaction->error, ERROR_BLOCKED, "store_too_new",
                  "the store is at version %zu, newer than the %zu that this syncd knows",
                  json_array_size(applied), known);
        error_hint(&transaction->error, "upgrade syncd, or restore a backup of the older store");
    }
    for (size_t i = 0; i < known && !transaction_failed(transaction); i++)
        apply(transaction, bundle_file(migrations, i), i + 1, json_array_get(applied, i));
    seal_check_key(transaction);
}

void migrate_require_current(struct transaction *transaction)
{
    size_t applied = json_array_size(migrate_list_applied(transaction));
    size_t known = migrate_count_known(transaction->driver);

    if (transaction_failed(transaction))
        return;
    if (applied >= known) {
        migrate_store(transaction); /* with nothing to apply, it only checks */
    } else if (applied) {
        error_set(&transaction->error, ERROR_BLOCKED, "store_too_old",
                  "the store is at version %zu, and this syncd is made for %zu", applied, known);
        error_hint(&transaction->error, "use the older syncd, or first run: syncd migrate");
    } else {
        error_set(&transaction->error, ERROR_INVALID, "no_store", "the database holds no store");
    }
}
