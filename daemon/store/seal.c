#include "store/seal.h"

#include "common/json.h"

/* The sealed row that shows whether a key is the right one. NULL in a new store. */
static const char *read_key_check(struct transaction *transaction)
{
    return json_text(
        transaction_row(transaction, "SELECT value FROM settings WHERE name = 'key_check'", NULL),
        "value");
}

/* `syncd rekey` changes the key file under a running daemon. */
static const struct keyring *current_keys(struct transaction *transaction)
{
    const char *check = keyring_is_stale(transaction->keyring) ? read_key_check(transaction) : NULL;

    if (check)
        keyring_refresh(transaction->keyring, "settings/key_check", check);
    return transaction->keyring;
}

json_t *seal_text(struct transaction *transaction, const char *table, const char *id,
                  const char *plain)
{
    AUTO_FREE char *row = xasprintf("%s/%s", table, id);
    AUTO_FREE char *sealed = keyring_seal(current_keys(transaction), row, plain);

    return transaction_own(transaction, json_string_nocheck(sealed));
}

json_t *seal_open_text(struct transaction *transaction, const char *table, const char *id,
                       const char *sealed)
{
    if (transaction_failed(transaction))
        return NULL;

    AUTO_FREE char *row = xasprintf("%s/%s", table, id);
    AUTO_FREE char *plain = keyring_open(current_keys(transaction), row, sealed);

    if (!plain) {
        error_set(&transaction->error, ERROR_BLOCKED, "undecryptable",
                  "no key in the key file opens the stored %s", row);
        error_hint(&transaction->error, "put its key back, or restore the store from a backup");
    }
    return transaction_own(transaction, json_string_nocheck(plain));
}

json_t *seal_document(struct transaction *transaction, const char *table, const char *id,
                      const json_t *document)
{
    AUTO_FREE char *plain = json_compact(document);

    return seal_text(transaction, table, id, plain);
}

json_t *seal_open_document(struct transaction *transaction, const char *table, const char *id,
                           const char *sealed)
{
    const char *plain = json_string_value(seal_open_text(transaction, table, id, sealed));

    return plain ? transaction_own(transaction, json_loads(plain, 0, NULL)) : NULL;
}

void seal_check_key(struct transaction *transaction)
{
    const char *check = read_key_check(transaction);
    AUTO_JSON json_t *nothing = json_object();

    if (!check)
        transaction_rows(transaction, "INSERT INTO settings VALUES ('key_check', $value)",
                         json_pack("{sO}", "value",
                                   seal_document(transaction, "settings", "key_check", nothing)));
    else if (!seal_open_document(transaction, "settings", "key_check", check)) {
        error_set(&transaction->error, ERROR_BLOCKED, "wrong_key",
                  "the key file does not hold the key that this store is encrypted with");
        error_hint(&transaction->error,
                   "name the store's own key file with --key-file, or restore it from its backup");
    }
}
