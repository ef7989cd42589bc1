#include "store/reseal.h"

#include "common/json.h"
#include "store/seal.h"

#include <unistd.h>

enum { SQLITE_PAGE_ROWS = 100, SQLITE_PAUSE_MICROSECONDS = 20000 };

/* `kind` and the column `owner` are the names that seal_document was given. */
static const struct sealed_column {
    const char *table, *key, *column, *kind, *owner, *condition;
} sealed_columns[] = {
    /* First, so that a daemon that lacks the new key does not start on half a store. */
    {"settings", "name", "value", "settings", "name", "name = 'key_check'"},
    {"credentials", "id", "document", "credentials", "id", "true"},
    {"pipelines", "id", "document", "pipelines", "id", "true"},
    {"jobs", "id", "document", "former", "pipeline_id", "document IS NOT NULL"},
    {"inbox", "id", "document", "inbox", "pipeline_id", "true"},
};

static void reseal_row(struct transaction *transaction, const struct sealed_column *sealed,
                       json_t *row)
{
    const char *owner = json_text(row, "owner");
    const char *plain =
        json_string_value(seal_open_text(transaction, sealed->kind, owner, json_text(row, "old")));
    /* If a daemon has rewritten the row meanwhile, keep the daemon's version. */
    AUTO_FREE char *sql = xasprintf("UPDATE %s SET %s = $new WHERE %s = $place AND %s = $old",
                                    sealed->table, sealed->column, sealed->key, sealed->column);

    if (!plain)
        return;
    json_object_set(row, "new", seal_text(transaction, sealed->kind, owner, plain));
    transaction_rows(transaction, sql, json_incref(row));
}

/* Returns the rows that follow `last`, which may be NULL. */
static json_t *reseal_page(struct transaction *transaction, const struct sealed_column *sealed,
                           json_t *last)
{
    AUTO_FREE char *after = last ? xasprintf("%s > $place", sealed->key) : xstrdup("true");
    /* In a shared store, lock one row at a time, so as not to deadlock with a daemon. */
    AUTO_FREE char *sql = xasprintf(
        "SELECT %s AS place, %s AS owner, %s AS old FROM %s WHERE %s AND %s ORDER BY 1 LIMIT %d",
        sealed->key, sealed->owner, sealed->column, sealed->table, sealed->condition, after,
        transaction->driver->shared ? 1 : SQLITE_PAGE_ROWS);
    json_t *row, *rows = transaction_rows(transaction, sql, json_incref(last));
    size_t i;

    json_array_foreach (rows, i, row)
        reseal_row(transaction, sealed, row);
    return rows;
}

static bool reseal_column(struct direct *store, const struct sealed_column *sealed, int64_t *count,
                          struct error *error)
{
    for (json_t *next = NULL;;) {
        AUTO_JSON json_t *last = next;
        const json_t *rows = reseal_page(direct_begin(store), sealed, last);
        size_t size = json_array_size(rows);

        if (!direct_end(store, error))
            return false;
        if (!size)
            return true;
        *count += (int64_t)size;
        next = json_incref(json_array_get(rows, size - 1));
        /* SQLite has no queue of writers: a daemon gets in only if it finds the store free. */
        if (size == SQLITE_PAGE_ROWS)
            usleep(SQLITE_PAUSE_MICROSECONDS);
    }
}

int64_t reseal_store(struct direct *store, struct error *error)
{
    int64_t count = 0;

    for (size_t i = 0; i < COUNT_OF(sealed_columns); i++)
        if (!reseal_column(store, &sealed_columns[i], &count, error))
            return -1;
    return count;
}
