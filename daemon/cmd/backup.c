#include "cmd/settings.h"
#include "common/cli/command.h"
#include "common/text.h"
#include "store/copy.h"

#include <stdio.h>

static const struct flag flags[] = {STORE_FLAGS, {0}};

static bool back_up(const struct store_location *location, const char *path, struct error *error)
{
    struct keyring *keyring = keyring_load(location->key_file, error);
    struct direct *store = keyring ? direct_open(location, DIRECT_EXISTING, keyring, error) : NULL;
    int64_t count =
        store && direct_check_not_moved(store, error) ? copy_to_backup(store, path, error) : -1;

    if (count >= 0)
        printf("Backed up %s pipeline%s to %s.\nIt cannot be read without the keys in %s.\n",
               count_format(count).text, count == 1 ? "" : "s", path, location->key_file);
    direct_close(store);
    keyring_free(keyring);
    return count >= 0;
}

static int run(struct invocation *invocation)
{
    struct store_location location;
    struct error error;
    bool done = settings_load(invocation, &location, &error) &&
                back_up(&location, invocation->arguments[0], &error);

    store_location_release(&location);
    return done ? 0 : error_report(&error);
}

static const struct command cmd_backup = {
    .name = "backup",
    .arguments = "FILE",
    .fewest_arguments = 1,
    .most_arguments = 1,
    .summary = "Copy the daemon's store to a new file, while it runs",
    .details = "Writes a consistent snapshot to a new SQLite file of mode 0600, even from a\n"
               "store in Postgres. A killed backup leaves FILE.partial-*, which you can delete.\n"
               "The backup holds no key, so keep a copy of the key file elsewhere. To restore\n"
               "it:\n\n"
               "  syncd migrate --from FILE --data-dir NEW_FOLDER --key-file KEY_FILE",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_backup);
