#include "store/transaction.h"

#include "common/buffer.h"
#include "common/json.h"

#include <string.h>

static const char *const json_columns[] = {
    "cause",   "drift_streams", "last_error",     "pinned",     "progress",
    "request", "setup_warning", "source_warning", "sync_state", "webhook_warning"};

struct transaction transaction_make(const struct driver *driver, void *connection,
                                    const char *location, struct keyring *keyring)
{
    return (struct transaction){driver, connection, location, keyring, .notices = json_array()};
}

void transaction_release(struct transaction *transaction)
{
    arena_release(&transaction->arena);
    json_decref(transaction->notices);
}

void transaction_read_clock(struct transaction *transaction)
{
    transaction->now =
        json_int_or(transaction_row(transaction, transaction->driver->now, NULL), "now", 0);
}

bool transaction_failed(const struct transaction *transaction)
{
    return transaction->error.code[0];
}

json_t *transaction_own(struct transaction *transaction, json_t *value)
{
    return arena_own(&transaction->arena, value);
}

static void parse_json_columns(json_t *row)
{
    for (size_t i = 0; i < COUNT_OF(json_columns); i++) {
        const char *text = json_text(row, json_columns[i]);
        json_t *value = text ? json_loads(text, 0, NULL) : NULL;

        if (text)
            json_object_set_new(row, json_columns[i], value ? value : json_null());
    }
}

/* Consumes `parameters`, which others may hold too. */
static json_t *with_now(const struct transaction *transaction, json_t *parameters)
{
    json_t *all = json_pack("{sI}", "now", (json_int_t)transaction->now);

    json_object_update_missing_new(all, parameters);
    return all;
}

json_t *transaction_rows(struct transaction *transaction, const char *sql, json_t *parameters)
{
    AUTO_JSON json_t *all = strstr(sql, "$now") ? with_now(transaction, parameters) : parameters;
    json_t *rows = NULL;

    if (!transaction_failed(transaction))
        rows = transaction->driver->query(transaction->connection, sql, all, &transaction->error);
    for (size_t i = 0; i < json_array_size(rows); i++)
        parse_json_columns(json_array_get(rows, i));
    return transaction_own(transaction, rows ? rows : json_array());
}

json_t *transaction_row(struct transaction *transaction, const char *sql, json_t *parameters)
{
    return json_array_get(transaction_rows(transaction, sql, parameters), 0);
}

bool transaction_require(struct transaction *transaction, bool exists, const char *kind,
                         const char *id)
{
    if (!exists && !transaction_failed(transaction)) {
        error_set(&transaction->error, ERROR_NOT_FOUND, "not_found", "there is no %s \"%.80s\"",
                  kind, id);
        error_hint(&transaction->error, "to see those that exist, run: syncctl %s list", kind);
    }
    return exists;
}

json_t *page_parameters(struct page page, json_t *parameters)
{
    json_t *all =
        json_pack("{sI ss? so?}", "limit", (json_int_t)page.limit, "after_name", page.after_name,
                  "after_number", page.has_after_number ? json_integer(page.after_number) : NULL);

    json_object_update_new(all, parameters);
    return all;
}

void transaction_probe(struct transaction *transaction)
{
    transaction_rows(transaction, "UPDATE pipelines SET actor = actor WHERE id = ''", NULL);
    transaction_rows(
        transaction,
        "INSERT INTO settings VALUES ('probed_at', $second) ON CONFLICT (name)"
        " DO UPDATE SET value = excluded.value WHERE settings.value <> excluded.value",
        json_pack("{so}", "second", json_sprintf("%lld", (long long)transaction->now / 1000)));
}

void transaction_lock(struct transaction *transaction, const char *name)
{
    if (transaction->driver->lock_name)
        transaction_rows(transaction, transaction->driver->lock_name,
                         json_pack("{ss}", "name", name));
}

void transaction_notice(struct transaction *transaction, enum log_level level,
                        const char *pipeline_id, const char *format, ...)
{
    FORMAT_ARGUMENTS(message, format);
    json_array_append_new(transaction->notices,
                          json_pack("{si so s{ss*}}", "level", level, "message",
                                    json_lossy_string(message.data), "fields", "pipeline",
                                    pipeline_id));
}
