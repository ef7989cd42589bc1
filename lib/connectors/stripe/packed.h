/*
 * A connected account's state is one short string, since a pipeline may follow thousands. Streams
 * that are small and at rest share their history, and are known by their serials: a stream is
 * loaded if its serial is not above the account's, and is not one of those that were denied.
 */
#pragma once

#include "connectors/stripe/account.h"

/* The state as an object, which is the account's `stored` when it is next opened. */
json_t *packed_state(const struct account *account);
/* What the member would have saved under its own key; NULL if it has not begun. */
json_t *packed_member_state(const struct account *account, const struct member *member,
                            const struct relist_request *job);
