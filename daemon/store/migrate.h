/* Bringing a store's tables up to date. */
#pragma once

#include "store/transaction.h"

/*
 * Applies the driver's migrations that the store lacks. Fails if the store has one that this
 * program does not know, or one whose text differs, or if the keyring is not the store's.
 */
void migrate_store(struct transaction *transaction);
/* The names of the tables that are there. */
json_t *migrate_list_tables(struct transaction *transaction);
