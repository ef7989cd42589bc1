#include "store/migrate.h"
#include "cmd/settings.h"
#include "common/cli/command.h"
#include "common/clock.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "pipeline/edit.h"
#include "store/copy.h"

#include <stdio.h>
#include <sys/stat.h>

static const struct flag flags[] = {
    STORE_FLAGS,
    {"dry-run", NULL, "Only list applied and pending migrations", NULL, 0},
    {"from", "PATH", "Fill an empty store from this backup or data folder", NULL, 0},
    {0},
};

static void print_migrations(const struct driver *driver, const json_t *applied,
                             const char *otherwise)
{
    for (size_t i = 0; i < migrate_count_known(driver); i++) {
        int64_t at = json_int_or(json_array_get(applied, i), "applied_at", 0);

        printf("%-24s %s%s\n", bundle_file(driver->migrations, i).name, at ? "applied " : otherwise,
               at ? time_format(at / 1000).text : "");
    }
}

static bool migrate(struct direct *store, bool dry_run, struct error *error)
{
    struct transaction *transaction = direct_begin(store);
    const json_t *applied = migrate_list_applied(transaction);
    bool pending = json_array_size(applied) < migrate_count_known(transaction->driver);

    if (pending && !dry_run && !direct_lock_folder(store, error))
        return false;
    /* Even a migration that is rolled back would lock the tables that it alters. */
    if (!pending || !dry_run)
        migrate_store(transaction);
    if (!direct_end(store, error))
        return false;
    print_migrations(transaction->driver, applied, dry_run ? "pending" : "applied now");
    return true;
}

static bool migrate_in_place(const struct store_location *location, struct keyring *keyring,
                             bool dry_run, struct error *error)
{
    struct direct *store = direct_open(location, DIRECT_EXISTING, keyring, error);
    bool done = store && migrate(store, dry_run, error);

    direct_close(store);
    return done;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct direct *open_source(const char *path, struct keyring *keyring, struct error *error)
{
    if (is_folder(path))
        return direct_open(&(struct store_location){.folder = (char *)path}, DIRECT_COPY, keyring,
                           error);
    return direct_open_file(path, DIRECT_COPY, keyring, error);
}

/* A copy that was cut short leaves a file with no tables, which the next one may fill. */
static bool is_blank(const struct store_location *location, struct keyring *keyring)
{
    struct error ignored;
    struct direct *store = direct_open(location, DIRECT_EXISTING, keyring, &ignored);
    bool blank = store &&
                 !transaction_row(direct_begin_snapshot(store),
                                  "SELECT 1 FROM sqlite_schema LIMIT 1", NULL) &&
                 direct_end(store, &ignored);

    direct_close(store);
    return blank;
}

static bool fill(const struct store_location *location, struct keyring *keyring, const char *path,
                 struct error *error)
{
    if (!location->url && store_exists(location->folder) && !is_blank(location, keyring)) {
        error_set(error, ERROR_CONFLICT, "store_not_empty", "%s has a store already",
                  location->folder);
        return error_hint(error, "move its store.db* files away, or name another --data-dir");
    }
    struct direct *source = open_source(path, keyring, error);
    /* A data folder's store is up to date. A backup may be of any age. */
    copy_finisher *finish = is_folder(path) ? NULL : edit_pause_restored;
    int64_t count = source ? copy_into_store(source, location, finish, error) : -1;

    if (count >= 0)
        printf("Copied %s pipeline%s from %s, with credentials, checkpoints and history.\n",
               count_format(count).text, count == 1 ? "" : "s", path);
    if (count > 0 && finish)
        puts("None will run until you start it. First repeat any edits made since the backup.");

    bool done = count >= 0 && direct_mark_moved(source, error);

    direct_close(source);
    return done;
}

static int run(struct invocation *invocation)
{
    const char *from = flag_given(invocation, "from");
    bool dry_run = flag_given(invocation, "dry-run");
    struct store_location location;
    struct keyring *keyring = NULL;
    struct error error;

    if (from && dry_run) {
        error_usage(&error, "--dry-run cannot be used with --from");
        return error_report(&error);
    }
    bool done = settings_load(invocation, &location, &error) &&
                (keyring = keyring_load(location.key_file, &error)) &&
                (from ? fill(&location, keyring, from, &error)
                      : migrate_in_place(&location, keyring, dry_run, &error));

    keyring_free(keyring);
    store_location_release(&location);
    return done ? 0 : error_report(&error);
}

static const struct command cmd_migrate = {
    .name = "migrate",
    .summary = "Upgrade the store, restore it, or move it into Postgres",
    .details = "The daemon also applies migrations when it starts. --from copies all or nothing\n"
               "from a backup or a stopped daemon's folder, and needs that store's key file.\n"
               "Pipelines from a backup are paused, so that you can repeat later edits before\n"
               "they run.\n\n"
               "  syncd migrate --dry-run\n"
               "  syncd migrate --from monday.db --data-dir /srv/syncd --key-file monday.key\n"
               "  syncd migrate --from ~/.local/state/syncd --store postgres://db/syncd",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_migrate);
