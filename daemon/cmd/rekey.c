#include "cmd/settings.h"
#include "common/cli/command.h"
#include "common/text.h"
#include "store/reseal.h"

#include <stdio.h>

static const struct flag flags[] = {
    STORE_FLAGS,
    {"keep-key", NULL, "Encrypt with the file's first key, and generate none", NULL, 0},
    {"drop-old-keys", NULL, "Like --keep-key, then remove the keys that older backups need", NULL,
     0},
    {"sole-key-file", NULL, "Confirm that all daemons of --store read this same key file", NULL, 0},
    {0},
};

/* At each moment, every stored document opens with a key that is in the file. */
static bool rekey(const struct invocation *invocation, struct direct *store, const char *key_file,
                  struct error *error)
{
    struct keyring *keyring = store->transaction.keyring;
    bool drops = flag_given(invocation, "drop-old-keys");
    bool adds = !drops && !flag_given(invocation, "keep-key");

    if (adds && store->transaction.driver->shared && !flag_given(invocation, "sole-key-file")) {
        error_usage(
            error,
            "a new key would stop the pipelines of any daemon that reads a different key file");
        return error_hint(error,
                          "give each daemon the new key first, and use --keep-key; or, if "
                          "all of them read %s, add --sole-key-file",
                          key_file);
    }
    if (!direct_check(store, error) || (adds && !keyring_add_key(keyring, error)))
        return false;
    if (adds)
        printf("Put a new key first in %s. Back that file up.\n", key_file);
    fflush(stdout);

    int64_t count = reseal_store(store, error);

    if (count < 0)
        return false;
    printf("Encrypted %s document%s with the first key.\n", count_format(count).text,
           count == 1 ? "" : "s");
    if (drops && !keyring_drop_old_keys(keyring, error))
        return false;
    if (drops)
        printf("%s now holds no other key.\n", key_file);
    return true;
}

static int run(struct invocation *invocation)
{
    struct store_location location;
    struct keyring *keyring = NULL;
    struct direct *store = NULL;
    struct error error;
    bool done = settings_load(invocation, &location, &error) &&
                (keyring = keyring_load_locked(location.key_file, &error)) &&
                (store = direct_open(&location, DIRECT_EXISTING, keyring, &error)) &&
                direct_check_not_moved(store, &error) &&
                rekey(invocation, store, location.key_file, &error);

    direct_close(store);
    keyring_free(keyring);
    store_location_release(&location);
    return done ? 0 : error_report(&error);
}

static const struct command cmd_rekey = {
    .name = "rekey",
    .summary = "Encrypt the daemon's store with a new key, while it runs",
    .details = "The old keys stay in the key file, so older backups can still be read. Running\n"
               "daemons pick up the new file. If this is interrupted, finish with --keep-key.\n\n"
               "For a store in Postgres, either pass --sole-key-file, or give every daemon the\n"
               "new key yourself and then pass --keep-key.",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_rekey);
