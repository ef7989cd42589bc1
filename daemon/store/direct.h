/*
 * The store as a command uses it: on the caller's thread, beside any daemons, and with no
 * migration unless the caller asks for one. As in any transaction, the first failure sticks.
 */
#pragma once

#include "store/store.h"

struct direct {
    struct transaction transaction;
    char *path; /* of a store in SQLite */
    int folder_lock;
};

/* The last two lock the data folder. */
enum direct_mode {
    DIRECT_EXISTING, /* a SQLite store that is absent is an error */
    DIRECT_CREATING, /* an absent store is created, with its folder */
    DIRECT_COPY,     /* changes go to a private copy of the store */
};

/* Both borrow `keyring`, which may be NULL if nothing is to be sealed or opened. */
struct direct *direct_open(const struct store_location *location, enum direct_mode mode,
                           struct keyring *keyring, struct error *error) MUST_CHECK;
/* A SQLite store by the path of its file, such as a backup. */
struct direct *direct_open_file(const char *path, enum direct_mode mode, struct keyring *keyring,
                                struct error *error) MUST_CHECK;
void direct_close(struct direct *store);

/* For a store in a data folder: keeps daemons out until it is closed. Fails if one is running. */
bool direct_lock_folder(struct direct *store, struct error *error) MUST_CHECK;

/*
 * A data folder's store that was copied elsewhere is stale, and may share its key file with the
 * copy. The first function leaves a marker file beside it, and the second fails if that exists.
 */
bool direct_mark_moved(const struct direct *store, struct error *error) MUST_CHECK;
bool direct_check_not_moved(const struct direct *store, struct error *error) MUST_CHECK;

struct transaction *direct_begin(struct direct *store);
/* Begins a transaction that sees the store as of one moment, and holds up no writer. */
struct transaction *direct_begin_snapshot(struct direct *store);
/* Commits, unless the transaction has failed or is a dry run. */
bool direct_end(struct direct *store, struct error *error) MUST_CHECK;

/* Fails unless the store has just this program's migrations, and opens with the keyring. */
bool direct_check(struct direct *store, struct error *error) MUST_CHECK;
