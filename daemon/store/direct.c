#include "store/direct.h"

#include "common/json.h"
#include "common/text.h"
#include "store/folder.h"
#include "store/migrate.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

static struct direct *direct_new(const struct driver *driver, struct keyring *keyring)
{
    struct direct *store = xcalloc(1, sizeof *store);

    store->transaction = transaction_make(driver, NULL, NULL, keyring);
    store->folder_lock = -1;
    return store;
}

static struct direct *if_connected(struct direct *store, void *connection)
{
    if ((store->transaction.connection = connection))
        return store;
    direct_close(store);
    return NULL;
}

struct direct *direct_open_file(const char *path, enum direct_mode mode, struct keyring *keyring,
                                struct error *error)
{
    if (mode != DIRECT_CREATING && access(path, F_OK) != 0) {
        error_set(error, ERROR_INVALID, "no_store", "there is no store at %s: %m", path);
        return NULL;
    }
    struct direct *store = direct_new(&store_sqlite_driver, keyring);

    store->transaction.location = store->path = xstrdup(path);
    if (mode != DIRECT_EXISTING && !direct_lock_folder(store, error))
        return if_connected(store, NULL);
    return if_connected(store, mode == DIRECT_COPY ? store_sqlite_open_copy(path, error)
                                                   : store_sqlite_driver.open(path, error));
}

struct direct *direct_open(const struct store_location *location, enum direct_mode mode,
                           struct keyring *keyring, struct error *error)
{
    if (location->url) {
        const struct driver *driver = &store_postgres_driver;
        struct direct *store =
            if_connected(direct_new(driver, keyring), driver->open(location->url, error));

        if (!store || driver->reconnect(store->transaction.connection, error))
            return store;
        direct_close(store);
        return NULL;
    }

    AUTO_FREE char *path = store_path(location->folder);

    return direct_open_file(path, mode, keyring, error);
}

void direct_close(struct direct *store)
{
    if (!store)
        return;
    if (store->transaction.connection)
        store->transaction.driver->close(store->transaction.connection);
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    transaction_release(&store->transaction);
    free(store->path);
    free(store);
}

bool direct_lock_folder(struct direct *store, struct error *error)
{
    AUTO_FREE char *name = xstrdup(store->path);
    AUTO_FREE char *folder = xstrdup(store->path);

    if (!store->path || store->folder_lock >= 0 || !text_equal(basename(name), STORE_FILE_NAME))
        return true;
    store->folder_lock = folder_lock(dirname(folder), error);
    if (store->folder_lock < 0 && error->kind == ERROR_CONFLICT)
        error_hint(error, "stop it first");
    return store->folder_lock >= 0;
}

static char *mark_path(const struct direct *store)
{
    return store->path ? xasprintf("%s.moved", store->path) : NULL;
}

bool direct_mark_moved(const struct direct *store, struct error *error)
{
    AUTO_FREE char *mark = mark_path(store);

    if (store->folder_lock < 0)
        return true;

    int file = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (file >= 0 && close(file) == 0)
        return true;
    error_set(error, ERROR_BLOCKED, "data_folder", "cannot write %s: %m", mark);
    return error_hint(error, "the copy is complete; move the old store.db* files away");
}

bool direct_check_not_moved(const struct direct *store, struct error *error)
{
    AUTO_FREE char *mark = mark_path(store);

    if (!mark || access(mark, F_OK) != 0)
        return true;
    error_set(error, ERROR_CONFLICT, "store_moved", "the store in %s was moved by `migrate --from`",
              store->path);
    return error_hint(
        error,
        "name the new one with --store or --data-dir; if this one is still in use, delete %s",
        mark);
}

static struct transaction *begin(struct direct *store, const char *sql)
{
    struct transaction *transaction = &store->transaction;

    arena_release(&transaction->arena);
    transaction_begin(transaction, sql);
    return transaction;
}

struct transaction *direct_begin(struct direct *store)
{
    return begin(store, store->transaction.driver->begin);
}

struct transaction *direct_begin_snapshot(struct direct *store)
{
    /* Not the driver's `begin_reading`, whose time-outs a long copy would run into. */
    return begin(store, store->path ? "BEGIN"
                                    : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                                      " SET LOCAL search_path = syncd");
}

bool direct_end(struct direct *store, struct error *error)
{
    struct transaction *transaction = &store->transaction;
    struct error ignored;

    transaction_rows(transaction, transaction->is_dry_run ? "ROLLBACK" : "COMMIT", NULL);
    transaction->is_dry_run = false;
    if (!transaction_failed(transaction))
        return true;
    json_decref(transaction->driver->query(transaction->connection, "ROLLBACK", NULL, &ignored));
    *error = transaction->error;
    return store->path ? error_prefix(error, "%s", store->path) : false;
}

bool direct_check(struct direct *store, struct error *error)
{
    migrate_require_current(direct_begin(store));
    return direct_end(store, error);
}
