/* Bringing a store's tables up to date. Failures are recorded in the transaction. */
#pragma once

#include "store/transaction.h"

/*
 * Applies the driver's migrations that the store lacks. Fails if the store has one that this
 * program does not know, or one whose text differs, or if the keyring is not the store's.
 */
void migrate_store(struct transaction *transaction);
/* Makes the same checks, but fails rather than apply any. */
void migrate_require_current(struct transaction *transaction);

size_t migrate_count_known(const struct driver *driver);
/* The rows of the table `migrations`, in order; none if the store has no tables yet. */
json_t *migrate_list_applied(struct transaction *transaction);
