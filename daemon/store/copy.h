/* Copying a whole store: into a backup, out of one, or from SQLite into Postgres. */
#pragma once

#include "store/direct.h"

/*
 * Writes the store, as of one moment, to a new SQLite file of mode 0600, which appears whole or not
 * at all. Daemons may be running. Returns how many pipelines it holds, or -1.
 */
int64_t copy_to_backup(struct direct *store, const char *path, struct error *error) MUST_CHECK;

/* Changes the copy before it is committed. */
typedef void copy_finisher(struct transaction *transaction);

/*
 * Fills a store that has no pipelines or credentials from a SQLite store, in one transaction. The
 * source is migrated first, so open it with DIRECT_COPY. `finish` may be NULL. Returns how many
 * pipelines were copied, or -1.
 */
int64_t copy_into_store(struct direct *source, const struct store_location *location,
                        copy_finisher *finish, struct error *error) MUST_CHECK;
