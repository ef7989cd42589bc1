/*
 * The checkpoint of the connected accounts. Each account's state is one JSON string under the key
 * "@" + id. Memory holds only a small entry for each, which is enough to schedule the account
 * without opening it. An account whose state is unreadable is loaded again.
 */
#pragma once

#include "connectors/stripe/sync/account_sync.h"

struct account_entry {
    char *key; /* in the checkpoint */
    int64_t due_ms, polled_ms, serial, scan, retries, through, listed_at;
    bool loaded, revoked, has_left, unfinished, relist_done;
    bool owes, warns, skips;   /* the state has "owed", "warning" or "denied" */
    bool visited, given_up;    /* in this run */
    struct account_sync *open; /* NULL while the account is closed */
};

struct account_states {
    struct account_sync *platform;
    json_t *checkpoint; /* borrowed, and kept up to date */
    json_t *positions;  /* indexes into `entries`, by key */
    struct account_entry *entries;
    size_t count;
    double next_check; /* no closed account falls due before this time on clock_monotonic() */
};

void account_states_init(struct account_states *states, struct account_sync *platform,
                         json_t *checkpoint);
void account_states_release(struct account_states *states);
/* NULL if the account is unknown and not added. Adding an account moves all entries. */
struct account_entry *account_states_find(struct account_states *states, const char *id, bool adds);
/* Notes an account that the platform lists, as of `searched_at` or later. True if it is new. */
bool account_states_note_found(struct account_states *states, const char *id, int64_t searched_at);

/* The account's stored state, as a new object. */
json_t *account_state_load(const struct account_states *states, const struct account_entry *entry);
/* Queues an open account's state, and updates its entry. */
void account_state_save(struct account_states *states, struct account_entry *entry);
/* Whether a stream was added, or its settings changed, since the account was last open. */
bool account_state_lacks_stream(const struct account_states *states,
                                const struct account_entry *entry);
