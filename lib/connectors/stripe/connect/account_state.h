/*
 * The checkpoint of the connected accounts. Each account's state is one JSON string under the key
 * "@" + id, and is read only when it is needed. A deferred state also names its slot in the index.
 * An account whose state is unreadable is loaded again.
 */
#pragma once

#include "connectors/stripe/connect/account_index.h"
#include "connectors/stripe/sync/account_sync.h"

struct account_states {
    struct account_sync *platform;
    struct reader *reader;
    struct account_index *index; /* use account_states_index */
    /* The slots of accounts that fell due together, and whose states were read in one query. */
    size_t due[ACCOUNTS_PER_LEAF], due_count, due_taken;
};

struct account_terms account_states_terms(const struct account_states *states);
/* The index, with its tallies under the present terms. */
struct account_index *account_states_index(const struct account_states *states);

/* NULL if the account is unknown and not added, or if the index is damaged. */
struct account_entry *account_states_find(struct account_states *states, const char *id, bool adds);
/* Notes accounts that the platform lists, as of `searched_at` or later. True if any is new. */
bool account_states_note_found(struct account_states *states, const json_t *ids,
                               int64_t searched_at);
/* An account to open now; or NULL. The one that has been due for longest, or a neighbour of it. */
struct account_entry *account_states_next_due(struct account_states *states,
                                              const struct account_openings *openings,
                                              int64_t now_ms);

/* A new object, from a state as it is stored. `stored` may be NULL. */
json_t *account_state_parse(const json_t *stored);
/*
 * Gives an account that has no entry the next slot. `is_stored` is false if the state has to be
 * written in any case. Save the index afterwards.
 */
struct account_entry *account_state_add(struct account_states *states, const char *id,
                                        json_t *state, bool is_stored);
/* The account's stored state, as a new object. */
json_t *account_state_load(const struct account_states *states, struct account_entry *entry);
/* Queues an open account's state, and updates its entry. */
void account_state_save(struct account_states *states, struct account_entry *entry);
