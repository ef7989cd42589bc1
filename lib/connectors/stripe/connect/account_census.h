/*
 * Brings the index in line with the accounts' states and the config, at the start of a read. That
 * takes one look at a stored index. It is built again, from every state, if there is none, if the
 * config names other accounts, or if the checkpoint has states that were stored without it.
 */
#pragma once

#include "connectors/stripe/connect/account_state.h"

/* Call this before discovery_init. The caller frees `states->index`. */
void account_states_init(struct account_states *states, struct account_sync *platform);
