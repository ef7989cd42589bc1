/* The daemon's settings: its flags, its config file, and where its store is. */
#pragma once

#include "common/cli/command.h"
#include "common/cli/document.h"
#include "store/store.h"

/* For `serve`, and for the commands that work on its store. */
/* clang-format off */
#define STORE_FLAGS \
    {"config", "FILE", "The daemon's settings, as JSON or YAML", "SYNCD_CONFIG", 'c'}, \
    {"data-dir", "DIR", "The store's folder (default: ~/.local/state/syncd)", "SYNCD_DATA_DIR", 0}, \
    {"store", "URL", "Keep the store in Postgres, where daemons can share it", "SYNCD_STORE", 0}, \
    {"key-file", "FILE", "The store's encryption keys (default: key in the data folder)", "SYNCD_KEY_FILE", 0}
/* clang-format on */

/* The flags of `serve`. Each that has an environment variable is also a key of the config file. */
extern const struct flag daemon_flags[];

/*
 * Reads the file that --config names, if any, into the invocation's settings. Its keys have _
 * for -. Then fills `location`, for store_location_release.
 */
bool settings_load(struct invocation *invocation, struct store_location *location,
                   struct error *error) MUST_CHECK;
/*
 * Its two parts, for a caller that checks more in between. `file` and `mistakes` start empty. The
 * first fails only if there is no going on. The second acts as document_report does.
 */
bool settings_read(struct invocation *invocation, struct store_location *location,
                   struct documents *file, struct mistakes *mistakes, struct error *error)
    MUST_CHECK;
bool settings_report(const struct invocation *invocation, const struct documents *file,
                     const struct mistakes *mistakes, struct error *error) MUST_CHECK;
