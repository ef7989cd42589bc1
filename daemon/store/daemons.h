/* The daemons that share a store. Nothing depends on this list for safety: jobs have leases. */
#pragma once

#include "store/transaction.h"

enum { HEARTBEAT_SECONDS = 10 };

/* For a row of `daemons`: it has missed no more than two heartbeats. */
#define IS_LIVE "seen_at BETWEEN $now - 30000 AND $now + 30000"

struct daemon_entry {
    const char *id, *host, *version;
    int64_t pid, workers;
    bool notifies; /* it has a URL for notifications */
    int64_t started_at, seen_at;
};

struct daemon_entries {
    struct daemon_entry *items; /* the transaction owns them */
    size_t count;
};

/* Records that the daemon is live. */
void daemons_beat(struct transaction *transaction, const struct daemon_entry *daemon);
/* Deletes the rows of daemons that died over a day ago. */
void daemons_prune(struct transaction *transaction);
void daemons_remove(struct transaction *transaction, const char *id);
/* Oldest first. `self` is among them, whether or not it has a row. */
struct daemon_entries daemons_live(struct transaction *transaction,
                                   const struct daemon_entry *self);
