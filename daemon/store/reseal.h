/* Key rotation: encrypting all of a store's documents again with the keyring's first key. */
#pragma once

#include "store/direct.h"

/*
 * Uses short transactions, so daemons may be running, and it is safe to interrupt. Returns how many
 * documents were sealed, or -1.
 */
int64_t reseal_store(struct direct *store, struct error *error) MUST_CHECK;
