/*
 * What the engine needs of a destination. An open destination is used by one thread at a time.
 * Failures: ERROR_TRANSIENT if trying again can help, ERROR_BLOCKED if a person must act (a wrong
 * password, a missing grant, another owner), ERROR_FENCED if a newer runner has taken over.
 */
#pragma once

#include "common/arena.h"
#include "common/clock.h"
#include "common/text.h"
#include "engine/connector.h"
#include "engine/lanes.h"
#include "engine/personal.h"
#include "engine/record.h"
#include "engine/record_queue.h"
#include "export/feed.h"

/* Tombstones and set stamps last twice as long as Stripe keeps events that could come late. */
enum { STAMPS_KEPT = 60 * DAY };

/* Identifies the writer. The checkpoint is stored under (pipeline_id, account_id). */
struct owner {
    const char *pipeline_id;
    const char *account_id; /* the source's own; "" if it has none */
    int64_t epoch;        /* fencing token: refused if a higher one has written; 0 takes the next */
    bool joins;           /* share the latest epoch, and end no session of another run */
    const char *mode;     /* "live" or "test"; NULL if the source has no modes */
    bool is_unnamed;      /* the pipeline has no id, and `pipeline_id` is the default */
    const char *store_id; /* of the daemon that runs the pipeline; NULL with no daemon */
    /* With a store_id: fail with "another_writer" if the last writer was not of that store. */
    bool yields;
};

/*
 * Fails if the owner yields, and the pipeline's last writer had another store. `last_store_id` is
 * "" for a writer with no daemon. It is NULL if 0.1.0 wrote last, and then any owner passes.
 */
bool owner_check_writer(const struct owner *owner, const char *last_store_id, struct error *error)
    MUST_CHECK;

struct destination_request {
    const struct connector *self;
    const json_t *config;
    const struct catalog *catalog;
    struct owner owner;
    const struct personal_table *personal; /* for erased customers' rows; or NULL */
    const struct sink *sink;
    struct record_queue *queue; /* only for record_queue_is_cut and record_queue_time_left */
    double lease;       /* seconds for which a frozen run may keep its locks; 0 for the default */
    bool short_waits;   /* time out early on locks; after a failure, the retry waits in full */
    bool tells_commits; /* send `commits` (see run.h) after setup, on opening and after a write */
    bool alter_tables;  /* setup: wait for tables in use, and fill their new columns now */
    bool drop_data;     /* teardown: also delete the pipeline's rows */
    /* The source has proved that rows which name no account are the owner's; see `setup`. */
    bool owns_unmarked_rows;
    /*
     * Optional. If another engine has left tables for some of the catalog's `optional` streams,
     * `setup` and `open` add an empty object for each here, and fail with "streams_inherited".
     */
    json_t *inherited;
    json_t *table_names;   /* optional, for `schema` and `dbt_sources`: those that `sample` gave */
    const char *spared_id; /* teardown: do nothing if the destination holds this id; or NULL */
    struct lane_member *lane; /* if set, each connection must be borrowed through it */
};

/*
 * One stream's part of a batch. A key is at most once in `records` and `deletes` together, and a
 * parent at most once in `sets`. The result must be that of applying these rules in order:
 *
 * 1. A set raises its parent's stored set stamp, and never lowers it.
 * 2. A record is written unless the row has a higher stamp, a tombstone has an equal or higher one,
 *    or its parent's set stamp is higher. Writing it removes the tombstone.
 * 3. A delete, unless the row has a higher stamp, removes the row and raises its tombstone.
 * 4. A set removes its parent's children that have a lower stamp than itself.
 *
 * With `on_delete: mark`, removing a row sets its `_deleted_at`, and writing it clears that. A row
 * so marked counts as absent in all that is read back.
 */
struct batch_stream {
    const struct stream *stream;
    const struct record **records, **deletes;
    const struct child_set **sets;
    const struct mark **marks; /* each replaces the row's earlier mark */
    /* Removing a walk's lists also removes those of the walks that it has outlived; see below. */
    const struct id_list **id_lists;
    size_t record_count, delete_count, set_count, mark_count, id_list_count;
    /* If the stream has history: the records and deletes that lost to another of their key. */
    const struct record **superseded;
    size_t superseded_count;
};

struct batch {
    struct batch_stream *streams; /* only those with something to do */
    size_t stream_count;
    /*
     * Changes to the checkpoint: an object of states by key, where null removes the key. Removing
     * the key "@" and an account's id gives up the pipeline's claims on that account.
     */
    const json_t *checkpoint;
    const char *deferred_prefix; /* of the keys whose states are deferred (see source.h); or NULL */
    /*
     * Unless 0: a stored stamp above this cannot be the source's, so any record replaces its row.
     */
    int64_t ceiling;
    /* By account, the `streams` of record_queue_status; or NULL. Only for a `dialect`. */
    const json_t *statuses;
};

/* A walk with a lower number than this, other than a verify, was abandoned. */
static inline int64_t oldest_walk_kept(int64_t ending_walk)
{
    return ending_walk - (int64_t)STAMPS_KEPT * WALKS_PER_SECOND;
}

/* Whether reading back has failed only because another session holds the stream's table. */
static inline bool is_table_lock(const struct error *error)
{
    return text_equal(error->code, "lock_timeout");
}

typedef void row_visitor(void *context, const struct record *row);

struct destination {
    struct connector connector;
    /*
     * Optional: the config keys that identify the database, ending with NULL. Stores hold a digest
     * of their values, so keep their order.
     */
    const char *const *database_keys;
    const char *namespace_key; /* optional: the key of a schema in that database; never a secret */
    /* Optional, if writes are rate limited: seconds to wait for a batch to fill. */
    double commit_interval;
    size_t batch_bytes;            /* optional: the size of a full batch */
    const char *batch_rows_key;    /* optional: the config key that limits the rows in a batch */
    const char *views_key;         /* optional: the config key that asks for views; see views.h */
    const struct dialect *dialect; /* of a SQL database; see sql/sql.h */

    /*
     * Creates tables and claims the streams. Idempotent, and safe to run concurrently. Fails with
     * "copy_unproved" if it needs `owns_unmarked_rows` to take over another engine's tables.
     */
    bool (*setup)(const struct destination_request *request, struct error *error);
    /*
     * Optional: fails with the code "stream_owned" or "mode_mismatch" if `setup` would, and changes
     * nothing. An account of "" matches any account, and then the code is always "stream_owned".
     */
    bool (*check_claims)(const struct destination_request *request, struct error *error);
    /* Releases the streams and the checkpoint, for all accounts that the pipeline has written. */
    bool (*teardown)(const struct destination_request *request, struct error *error);
    /*
     * Optional, and changes nothing: {"checkpoint": the owner's, "rows": [{"stream", "id",
     * "created"}]}, with up to three live rows of the owner's account from each of the catalog's
     * streams that has no parent. `created` is that field of the row, or null. If those have no
     * rows, they are from the destination's other streams, and a child has "parent_id". It has
     * "lacks_mode": true if there are rows, and nothing records their mode. It has
     * "endpoint_secrets", by id, if another engine has left those of its webhook endpoints here.
     * A row from that engine's tables has "is_engines": true, and "table_names" has, by stream,
     * those of its tables that are not named as their streams.
     */
    json_t *(*sample)(const struct destination_request *request, struct error *error);
    /*
     * Optional: removes the personal data of the customer `id` from all that is stored for the
     * owner's account and its connected accounts, and keeps it out of every later write. Sets
     * `*has_more` if the run was stopped first. See erasure.h.
     */
    bool (*erase)(const struct destination_request *request, const char *id, bool *has_more,
                  struct error *error);
    /* Optional: the DDL of the catalog's tables, with no I/O. The caller frees it. */
    char *(*schema)(const struct destination_request *request);
    /* With `schema`: the same as the content of a sources.yml for dbt, with one source, `name`. */
    json_t *(*dbt_sources)(const struct destination_request *request, const char *name);

    /*
     * Opens a handle for writing. Does what `setup` does, cheaply if there is nothing to do;
     * releases the pipeline's streams that are not in the catalog; and fences off earlier runs. The
     * request must outlive the handle.
     *
     * A transaction that creates a table, here or in `setup`, also removes every pipeline's
     * checkpoint keys for that stream: its name, and its name followed by a dot and anything.
     * `open` removes them too for the pipeline's own streams whose tables were emptied.
     */
    void *(*open)(const struct destination_request *request, struct error *error);
    void (*close)(void *handle);
    /*
     * Optional, for a destination that can use a `lane`; with none, they do nothing. `give_back`
     * lends the handle's connection to other runs. Only `borrow` or `close` may follow it.
     */
    void (*give_back)(void *handle);
    bool (*borrow)(void *handle, struct error *error);
    /* Optional: called after the last write of a successful run. A failure here fails the run. */
    bool (*finish)(void *handle, struct error *error);
    /* Optional: the stored checkpoint, as an object of states by key, but for deferred states. */
    json_t *(*read_checkpoint)(void *handle, struct error *error);
    /*
     * Optional: an object of states by key, in which a state that is absent or unreadable is null.
     * Its cost must not depend on how many others there are.
     */
    json_t *(*read_states)(void *handle, const struct state_query *query, struct error *error);
    /* Optional: whether `open` made the stream's table, or found that it was emptied. */
    bool (*has_lost_rows)(void *handle, const char *stream);
    /* Optional: whether rows that the pipeline wrote were ever lost, and its checkpoint with them.
     */
    bool (*was_emptied)(void *handle, const char *stream);
    /* With that, optional: whether `open` found none of the pipeline's rows in the stream's table.
     */
    bool (*began_empty)(void *handle, const char *stream);
    /*
     * With that, optional: {"id", "losses"}, which the caller releases. `id` changes if the whole
     * destination is made again, and a stream's value in `losses` each time that its rows are lost.
     */
    json_t *(*read_losses)(void *handle);
    /*
     * Commits the rows and the checkpoint atomically. An account other than the owner's is claimed,
     * for that stream, by the first batch that holds it.
     */
    bool (*write)(void *handle, const struct batch *batch, struct error *error);
    /*
     * Optional. If present, `write` does not fail when a single row, table or account is refused,
     * but sets that work aside in the same commit. This retries some of that work, if it is due or
     * `at_once` is set. Returns what is still owed, as an array of owed_to_json with times on this
     * machine's clock. Does no I/O if nothing is owed.
     */
    json_t *(*retry_owed)(void *handle, bool at_once, struct error *error);
    /*
     * Optional: whether `retry_owed` has more to do right now. `retry_owed` also removes excluded
     * fields from stored rows, a few at a time, and is called until it is done or the run stops.
     */
    bool (*is_unfinished)(void *handle);
    /*
     * Optional, and called only while no stream is loading: does a step towards the indexes that
     * are missing. Returns the seconds until the next, or INFINITY. It borrows a connection if it
     * needs one, and only logs a failure. `at_once` also retries a build that failed lately.
     */
    double (*build_indexes)(void *handle, bool at_once);

    /*
     * Optional: lets runs in separate processes share a rate limit. `open_reserver` opens a second
     * handle, for `reserve` and `close` only. See `struct reserver` in rate_limiter.h.
     */
    void *(*open_reserver)(const struct destination_request *request, struct error *error);
    bool (*reserve)(void *handle, uint64_t key, double seconds, double *wait, struct error *error);

    /*
     * Optional: an object of stamps by id, for those of the query that have one. It may leave any
     * out, and must not wait long for a locked table.
     */
    json_t *(*read_stamps)(void *handle, const struct stamp_query *query, struct error *error);

    /*
     * Optional, for an export. `check_feed` fails if the config has no change feed, with no I/O.
     * For an owner with no account, `open_feed` finds the one on record, or fails with
     * "several_accounts". It copies the request, and borrows what that points to.
     */
    bool (*check_feed)(const struct destination_request *request, struct error *error);
    struct feed *(*open_feed)(const struct destination_request *request, struct error *error);

    /* The rest reads rows back, and sees all that `write` has committed. Optional as a whole. */

    /* The rows that match the query, as an array of {"id", "parent_id"}. */
    json_t *(*stale_rows)(void *handle, const struct stale_query *query, struct error *error);
    /* Visits each of `ids` (an array of strings) that has a row, or a tombstone (as `deleted`). */
    bool (*read_rows)(void *handle, const struct stream *stream, const char *account_id,
                      const json_t *ids, row_visitor *visit, void *context, struct error *error);
    /*
     * Optional, if storing is lossy: the `data` that `read_rows` would give. The caller frees it.
     */
    char *(*as_stored)(const struct record *record);
    /*
     * With `erase`: points each of `records` from which `write` would remove an erased customer's
     * data at a copy without it, which is in the arena.
     */
    bool (*as_erased)(void *handle, const struct record **records, size_t count,
                      struct arena *arena, struct error *error);
    /*
     * The next `limit` marks of a stream that are not "same", as an array of {"account_id", "id",
     * "verdict", "stamp"}. `after` is the last one of the previous page, or NULL.
     */
    json_t *(*read_marks)(void *handle, const struct stream *stream, const json_t *after,
                          size_t limit, struct error *error);
    /* Sets `set->stamp` to that of the parent's stored set, or to 0. */
    bool (*read_set)(void *handle, struct child_set *set, struct error *error);
    /* Up to `limit` ids, as an array, from the lists that match `which` in all but their `ids`. */
    json_t *(*read_ids)(void *handle, const struct id_list *which, size_t limit,
                        struct error *error);
    /* Counts the rows that the verify has confirmed, or has marked as anything but "extra". */
    bool (*count_checked)(void *handle, const struct stream *stream, int64_t *count,
                          struct error *error);
    /* Removes the marks, and the id lists of WALK_OF_VERIFY. */
    bool (*clear_marks)(void *handle, struct error *error);
};
