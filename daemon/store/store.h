/*
 * The daemon's durable state. Threads of its own run the transactions, one for writes and one for
 * reads, so the loop never waits for the database. Writes that queue up meanwhile may share one
 * commit, and still fail one by one.
 */
#pragma once

#include "store/lookup.h"

#include <event2/event.h>

#define STORE_FILE_NAME "store.db" /* in the data folder */

struct store;

/* The struct owns its strings. */
struct store_location {
    char *folder; /* the data folder */
    char *url;    /* of a store in Postgres; NULL for SQLite, in the folder */
    char *key_file;
};

void store_location_release(struct store_location *location);
/* The path of the SQLite store in a data folder. The caller frees it. */
char *store_path(const char *folder);
bool store_exists(const char *folder);

/*
 * Runs on the store's thread. Until `done` is called, the loop must not touch what the work uses of
 * `context`. The work may run again: after a deadlock, a lost connection, or the failure of other
 * work that shared its commit.
 */
typedef void store_work(struct transaction *transaction, void *context);
/* Runs on the loop after the commit, while all that the transaction owns is still there. */
typedef void store_done(void *context, const struct error *error);

/*
 * Locks the data folder, and opens and migrates the store. The key file is generated
 * only for a new SQLite store. A Postgres that is down is no failure: submissions fail until it is
 * up and migrated. The loop must have been made after evthread_use_pthreads().
 */
struct store *store_open(struct event_base *loop, const struct store_location *location,
                         struct error *error) MUST_CHECK;
/*
 * Runs on the loop, once, if a Postgres that was down at the start comes up with a fault that would
 * have stopped the start, such as another key.
 */
typedef void store_unusable(void *context, const struct error *error);

void store_on_unusable(struct store *store, store_unusable *callback, void *context);
/* Finishes what was submitted, but calls no more `done` functions. */
void store_close(struct store *store);
const struct driver *store_driver(const struct store *store);

/* Whether the store is merely down, full or locked, so that the same work will succeed later. */
bool store_failure_is_transient(const struct error *error);

/* Transactions run, and are reported, in the order of their submission. */
void store_submit(struct store *store, store_work *work, store_done *done, void *context);
/*
 * The same for work that may write thousands of rows. It shares no commit, since within a savepoint
 * each of SQLite's statements takes time in proportion to all that were before it.
 */
void store_submit_alone(struct store *store, store_work *work, store_done *done, void *context);
/*
 * For work that locks and writes one pipeline only, and seldom fails. Steps share a commit in any
 * store, and their `lookups`, which end with NULL, share a round trip. A step keeps its order only
 * with its pipeline's other steps.
 */
void store_submit_step(struct store *store, const char *pipeline_id,
                       const struct lookup *const *lookups, store_work *work, store_done *done,
                       void *context);
/*
 * For work that only reads. It sees one snapshot, which has all that was reported as done, and it
 * waits for no write. `pipeline_id` and `lookups` may be NULL.
 */
void store_submit_read(struct store *store, const char *pipeline_id,
                       const struct lookup *const *lookups, store_work *work, store_done *done,
                       void *context);
/* Like store_submit, but jumps the queue, so that a backlog cannot make leases expire. */
void store_submit_first(struct store *store, store_work *work, store_done *done, void *context);
/* Takes back such work, with no call of its `done`. False if it has started. */
bool store_recall(struct store *store, store_work *work, const void *context);
/* For a shared store: work of one statement, run with no transaction, so that it holds no lock. */
void store_submit_statement(struct store *store, store_work *work, store_done *done, void *context);

/* Runs on the loop when another daemon has changed jobs that concern `owner`, or any daemon. */
typedef void store_called(void *context);

void store_listen(struct store *store, const char *owner, store_called *called, void *context);
/* Calls back after each of this daemon's commits that has changed the topic. It has one watcher. */
void store_watch(struct store *store, enum topic topic, store_called *called, void *context);
/* False behind a pooler and during an outage. The daemon must then poll for such changes. */
bool store_is_listening(const struct store *store);
