/*
 * What the files of this folder share. They are listed from the bottom up, and each calls only
 * those before it. Fields, history, changes, upkeep and adoption have headers of their own.
 * A function that returns JSON gives the caller a reference, or NULL and an error.
 */
#pragma once

#include "sql/sql.h"

enum { SQL_NAME_LIMIT = 63 };

/* Conditions on bookkeeping rows: the owner's; a listed stream's; a listed stream's state key. */
#define MINE "pipeline_id = {pipeline} AND source_account_id = {account}"
#define LISTED_STREAM "stream IN (SELECT id FROM {list})"
#define LISTED_KEY                                                                                 \
    "EXISTS (SELECT 1 FROM {list} WHERE substr(key || '.', 1, length(id) + 1) = id || '.')"
/* The owner's rows of `_checkpoints` that each run loads. An index has just these. */
#define LOADED_STATES MINE " AND is_deferred IS NULL"

/* NULL unless {table} has a row of the account. The ORDER BY makes the query use an index. */
#define HAS_ROWS_OF(account)                                                                       \
    "(SELECT 1 FROM {table} AS t WHERE t._account_id = " account " ORDER BY t.id LIMIT 1)"

/* The owner's claim on {stream} for its own account. That row also holds facts about the table. */
#define OWN_CLAIM "account_id = {account} AND stream = {stream} AND " MINE
#define OWN_CLAIM_AS_P "FROM {schema}_pipelines AS p WHERE " OWN_CLAIM

/* Selects the accounts that the pipeline has written to {table}, and that have rows there. */
#define ACCOUNTS_WITH_ROWS                                                                         \
    "SELECT account_id FROM {schema}_copies AS c WHERE " MINE                                      \
    " AND stream = {stream} AND " HAS_ROWS_OF("c.account_id") " IS NOT NULL"

/*
 * The copies `c` of a stream that the owner looks after. One that an earlier pipeline made through
 * our own account, in our mode, counts too: we have taken its stream over, but may never write some
 * of its rows again.
 */
#define COPIES_IN_CARE(stream)                                                                     \
    "{schema}_copies AS c JOIN {schema}_copies AS own "                                            \
    "ON own.account_id = {account} AND own.stream = c.stream WHERE c.stream = " stream " "         \
    "AND c.source_account_id = {account} AND (c.pipeline_id = {pipeline} OR c.mode = own.mode)"

/* The stamp of the version of the row `t` that waits in `_owed`, or NULL. */
#define OWED_VERSION                                                                               \
    "(SELECT o.stamp FROM {schema}_owed AS o WHERE " MINE " AND o.stream = {stream} "              \
    "AND o.account_id = t._account_id AND o.id = t.id AND o.kind = 'record')"

/* The rows `t` that the {list} of sets may remove. */
#define OLDER_CHILDREN                                                                             \
    "FROM {list} CROSS JOIN {table} AS t WHERE t._account_id = k.account_id AND {parent} = k.id "  \
    "AND {trusted_stamp} < k.stamp AND {live}"

/* Unix seconds as the value of a time column, and the reverse. */
#define TIME_OF(seconds) "{time_of}" seconds "{/time_of}"
#define SECONDS_OF(time) "{seconds_of}" time "{/seconds_of}"
/* Both are equal for two documents that differ only in their stamps. The second is a bigint. */
#define CONTENT_OF(json) "{content_of}" json "{/content_of}"
#define DIGEST_OF(json) "{digest_of}" json "{/digest_of}"

/* values.c */

struct sql_digits {
    char text[24];
};

struct sql_name {
    char text[SQL_NAME_LIMIT + 1];
};

struct sql_digits sql_digits(int64_t number);
/* The name that the database knows a stream or field by. */
struct sql_name sql_name(const char *name);
/* That of the stream's history table, which a pattern calls {history}. */
struct sql_name sql_history_name(const char *stream);
/* A cell as a number: 0 for NULL, and if there is no row. */
int64_t sql_number(const json_t *row, size_t column);

/* statement.c. Here `value` is $1, or NULL. */

/* In a table's `fields` in `_tables`, in place of a type: each write gives it its default. */
#define RESET_COLUMN "reset"

/* The name of the stream's table. Any table's own name stands for itself, here and below. */
struct sql_name sql_table_name(const struct sql_destination *db, const char *stream);
bool table_resets(const json_t *table_schema, const char *name);
/* Borrowed from `table_schemas`. NULL if there is no such table. */
json_t *sql_table_schema(const struct sql_destination *db, const char *stream);
bool table_has_column(const json_t *table_schema, const char *name);
/* Appends what sql_expand returns. */
void sql_add_expanded(const struct sql_destination *db, const char *stream, const char *pattern,
                      struct buffer *sql);
/* Runs statements that have no values, after releasing the last savepoint if that is due. */
bool sql_execute(struct sql_destination *db, const char *script, struct error *error);
/* Runs a statement whose placeholders are already filled in. */
json_t *sql_query_expanded(struct sql_destination *db, const char *sql, const char *value,
                           struct error *error);
/* These run statements and drop their rows. The second stops at the first failure. */
bool sql_run(struct sql_destination *db, const char *stream, struct error *error,
             const char *pattern, const char *value);
bool sql_run_all(struct sql_destination *db, const char *stream, struct error *error,
                 const char *const *patterns, size_t count, const char *value);

/* layout.c */

/* What follows SELECT to read the rows of `_tables` for the {list}, and for renamed ones. */
#define TABLE_RECORDS                                                                              \
    "name, fields, fill_account, index_after, is_new, stream FROM {schema}_tables "                \
    "WHERE name IN (SELECT id FROM {list}) OR stream IS NOT NULL"

/* NULL if the table lacks the column, or the dialect tells no types. */
const char *table_column_type(const json_t *table_schema, const char *name);
bool table_generates(const json_t *table_schema, const char *name);
/* Adds the tables in `list` to `table_schemas`, if they exist. */
bool sql_describe(struct sql_destination *db, const struct buffer *list, struct error *error);
/* Adds TABLE_RECORDS, which start at the cell `first` of `rows`, to the described tables. */
void layout_keep_records(struct sql_destination *db, const json_t *rows, size_t first);
/* Describes the stream's table again. */
bool layout_reload(struct sql_destination *db, const char *stream, struct error *error);
/* Likewise for a list of tables. */
bool layout_reload_all(struct sql_destination *db, const struct buffer *list, struct error *error);
/* Does so if `layout`, from a statement that has read {table}, is not the one that is known. */
bool layout_follow(struct sql_destination *db, const char *stream, const char *layout,
                   struct error *error);
/*
 * Keeps the columns of the stream's table from changing until the transaction or its savepoint
 * ends, and brings `table_schemas` up to date with them. truncation_check does this too.
 */
bool sql_hold_columns(struct sql_destination *db, const char *stream, struct error *error);

/* table_names.c */

enum engine_layout {
    LAYOUT_OTHER,
    LAYOUT_DOCUMENTS,   /* `_raw_data` and `_account_id`, as syncd's own tables have too */
    LAYOUT_ONE_ACCOUNT, /* `_raw_data` only */
    LAYOUT_TYPED,       /* a plain column for each field, and neither of those */
};

enum engine_layout table_engine_layout(const json_t *table_schema);
/* Whether it has the column in which a Sync Engine notes its last write. */
bool table_has_engine_stamp(const json_t *table_schema);
/* The reverse of sql_table_name, but for names that were shortened. */
const char *sql_stream_of_table(const struct sql_destination *db, const char *table);
struct sql_name plural_name(const char *stream);
bool is_plural_name(const char *table);
/* Ends the name of a table of syncd's that has given way to an engine's. */
#define REPLACED_SUFFIX "_replaced"
bool is_replaced_name(const char *table);
bool table_holds_synced_rows(const json_t *table_schema);
/* The stream whose objects a Sync Engine keeps in that table, or a replaced table has. The caller
 * frees it. */
char *engine_stream_of(const char *table, const json_t *table_schema);
/* The rows of the dialect's `list_engine_tables`. */
json_t *engine_tables_list(struct sql_destination *db, struct error *error);
/* Gives plural tables to the catalog's streams that have none, and describes all renamed ones. */
bool table_names_resolve(struct sql_destination *db, const struct catalog *catalog,
                         struct error *error);

/* sync_status.c */

/* Appends the statement that makes the view. */
void status_add_view(const struct sql_destination *db, struct buffer *sql);
/* Appends the statement that stores a batch's `statuses`, if it has any. */
void status_add_update(const struct sql_destination *db, const json_t *statuses,
                       struct buffer *sql);
/* Takes back what was said of the streams in `list`, which have to be loaded again. */
bool status_withdraw(struct sql_destination *db, const struct buffer *list, bool of_all_pipelines,
                     struct error *error);

/* transaction.c */

/* Commits if `ok`, and otherwise rolls back. Returns whether it has committed. */
bool sql_end_transaction(struct sql_destination *db, bool ok, struct error *error);
/* sql_end_transaction; then adds `writes` to the count of commits, and reports that if asked to. */
bool sql_end_counted(struct sql_destination *db, int writes, bool ok, struct error *error)
    MUST_CHECK;
/* Remembers whether a table was locked, so that the next read of a locked one waits briefly. */
void sql_note_lock(struct sql_destination *db, const char *stream, bool is_locked);
/* Runs one query in a transaction of its own, since time-outs are set for each transaction. */
json_t *sql_fetch(struct sql_destination *db, const char *stream, struct error *error,
                  const char *pattern, const char *const values[SQL_OWN_VALUES]);
/* Whether a single table can cause the error, while the rest of the database works. */
bool is_table_error(const struct error *error);
/* Two such kinds: a row was refused; an account belongs to another pipeline or mode. */
bool is_row_error(const struct error *error);
bool is_account_error(const struct error *error);
/*
 * These enclose work on a user's table, which waits only briefly for locks. If the work is not
 * `done` because of a table error, the second undoes it and returns true, and `error` is kept.
 */
bool savepoint_begin(struct sql_destination *db, struct error *error);
bool savepoint_end(struct sql_destination *db, bool done, struct error *error);

/* handle.c */

/* Makes a handle with no connection. sql_release frees it. */
struct sql_destination *sql_new(const struct destination_request *request);
void sql_release(struct sql_destination *db);
/* Whether the database does not exist yet. */
bool sql_is_absent(const struct destination_request *request);
/*
 * Call it after a transaction has failed and ended, with a `*since` that starts at 0. If a lock was
 * in the way of a run with a lane, this lends the connection to others for a while, and returns
 * true to ask for another try. False once the run has waited as long as one with no lane would.
 */
bool sql_wait_for_lock(struct sql_destination *db, double *since, struct error *error);
/* Connects, and runs `step` unless it is NULL. Returns a handle for sql_close, or NULL. */
struct sql_destination *sql_connect(const struct destination_request *request,
                                    enum connection_purpose purpose, sql_step *step,
                                    struct error *error);

/* Call this before any change to `_checkpoints`. */
static inline void sql_drop_cached_checkpoint(struct sql_destination *db)
{
    json_decref(db->checkpoint_rows);
    db->checkpoint_rows = NULL;
}

/* each_table.c */

/*
 * Runs the select list `columns` on each table that is a key of `asked`, whose values are account
 * ids or null. In `columns` these are `k.id` and `k.account_id`. Returns, by table, a row of its
 * name and those columns. A locked or unreadable table is left out, and `error` then says why.
 */
json_t *sql_query_each_table(struct sql_destination *db, const json_t *asked, const char *columns,
                             struct error *error);
/* An `asked` that has every table of synced rows in the destination, each with `account_id`. */
json_t *sql_list_tables(struct sql_destination *db, const char *account_id, struct error *error);

/* view_names.c and view_inputs.c */

#define STREAM_VIEW_COMMENT "Live rows, with times as timestamps and amounts in major units"

bool views_are_on(const struct sql_destination *db);
/* These add to `list`, if views are on: their names; the tables they read beside the catalog's. */
void views_list_names(const struct sql_destination *db, struct buffer *list);
void views_list_tables(const struct sql_destination *db, struct buffer *list);
/*
 * An expression for all that is stored of views, as a JSON object. It takes the list of their names
 * in $1, and the schema's name in $2. The caller frees it.
 */
char *views_stored_expression(const struct sql_destination *db);
/* Records in the owner's claims what reports need to know of it, if that differs from `stored`. */
bool views_record_inputs(struct sql_destination *db, const json_t *stored, struct error *error);
/* Before history_plan_passes: records from when each history that is about to start is whole. */
bool views_record_history(struct sql_destination *db, const json_t *claims, struct error *error);

/* bookkeeping.c */

/* Reads `table_schemas` afresh, and fails if the format is too new. `catalog` may be NULL. */
bool sql_load_table_schemas(struct sql_destination *db, const struct catalog *catalog,
                            struct error *error);
/* Appends the statements that make the bookkeeping tables, or upgrade them to this format. */
void bookkeeping_plan(const struct sql_destination *db, struct buffer *sql);
/* Runs those statements, for work that makes no stream's table. */
bool bookkeeping_upgrade(struct sql_destination *db, struct error *error);

/* indexes.c */

/* Appends the statements that make the index `_<stream>_by_<purpose>`. */
void index_add_statements(const struct sql_destination *db, const char *stream, const char *purpose,
                          const char *columns, struct buffer *sql);

/* mode.c. Here `list` has (account, stream) pairs. */

/* Fails with "mode_mismatch" if the owner's account has rows here in the other mode. */
bool sql_check_mode(struct sql_destination *db, struct error *error);
/* Does so by the rows of one table, whatever the bookkeeping says. */
bool sql_check_table_mode(struct sql_destination *db, const char *stream, struct error *error);
/* Rows of (stream, mode, whether it is claimed), for the owner's account. */
json_t *sql_read_modes(struct sql_destination *db, struct error *error);
/* Records in `_copies` that the pipeline writes these rows, and in which mode. */
bool sql_record_copies(struct sql_destination *db, const struct buffer *list, struct error *error);
/* Checks the mode of the connected accounts that are new in `list`, and records them. */
bool sql_check_new_accounts(struct sql_destination *db, const struct buffer *list,
                            struct error *error);

/* default_id.c */

/* Whether the owner has no id, and `pipeline_id` is one of those that such pipelines are given. */
bool sql_is_default_id(const struct sql_destination *db, const char *pipeline_id);
/* Chooses an id for an owner with none. If `claiming`, takes its streams from others with none. */
bool sql_choose_default_id(struct sql_destination *db, bool claiming, struct error *error);

/* table_schema.c */

/* Makes missing tables and columns. `report` logs the changes that cannot be made now. */
bool sql_ensure_tables(struct sql_destination *db, bool report, struct error *error);

/* claim.c */

enum claim_column {
    CLAIM_STREAM,
    CLAIM_MODE,
    CLAIM_TAG, /* tells claims from the other rows of the same result */
    CLAIM_ACCOUNT_WITH_ROWS,
    CLAIM_FILTER_DIGEST,
    CLAIM_SCRUB_POSITION,
    CLAIM_LOST_FIELDS,
    CLAIM_OPTIONS_DIGEST,
    CLAIM_WAS_EMPTIED,
    CLAIM_HAS_HISTORY,
    CLAIM_HISTORY_ACCOUNT,
};

/* What the bookkeeping holds for the owner. */
struct owner_rows {
    json_t *claims; /* of its own account, by stream: rows of `enum claim_column` */
    bool has_owed, has_parked;
    int64_t oldest_change_age; /* in seconds; 0 if the feed is empty */
    json_t *views;             /* see views_stored_expression */
};

#define AUTO_OWNER_ROWS __attribute__((cleanup(owner_rows_release)))

static inline void owner_rows_release(struct owner_rows *stored)
{
    json_decref(stored->claims);
    json_decref(stored->views);
    stored->views = NULL;
}

/* Fills `stored` and the handle's `checkpoint_rows`, in one statement. */
bool owner_rows_read(struct sql_destination *db, struct owner_rows *stored, struct error *error);
/* Fails with "stream_owned". `other` is a row of stream, account and pipeline. */
bool sql_refuse_claim(const struct sql_destination *db, const json_t *other, struct error *error);
/* Takes or keeps the `count` (account, stream) pairs in `list`; a stamp is a checkpoint number. */
bool sql_claim(struct sql_destination *db, const struct buffer *list, size_t count,
               struct error *error);
/*
 * Claims the catalog's streams for the owner's own account, checks and records its mode, and
 * updates `stored`. Unless `kept` is NULL, releases the other streams that are not among its keys.
 */
bool sql_claim_catalog(struct sql_destination *db, struct owner_rows *stored, const json_t *kept,
                       struct error *error);
/* Removes the checkpoints and marks of the streams in `list`, so that they are loaded again. */
bool sql_reset_streams(struct sql_destination *db, const struct buffer *list, struct error *error);
/* Releases the streams in `list`, for all accounts, and removes their checkpoints. */
bool sql_release_streams(struct sql_destination *db, const struct buffer *list,
                         struct error *error);

/* views.c */

/*
 * Makes and replaces views, in a transaction of its own, if `stored` shows the need. `report` logs
 * why some are not made or have no figures, even if there is nothing to do.
 */
bool views_ensure(struct sql_destination *db, const json_t *stored, bool report,
                  struct error *error);
/* For a handle with no connection: appends the views, and the bookkeeping that they read. */
void views_add_ddl(struct sql_destination *db, struct buffer *sql);

/* parked.c */

/* Activates the checkpoint that best suits the catalog. Returns, as keys, the streams to keep. */
json_t *parked_choose_checkpoint(struct sql_destination *db, const struct owner_rows *stored,
                                 struct error *error);
/* Removes from parked checkpoints each stream that this run writes with other options. */
bool parked_drop_outdated(struct sql_destination *db, const json_t *claims, struct error *error);

/* fence.c */

/* The writing of one batch, which may take several transactions until one commits. */
struct commit {
    struct sql_destination *db;
    int64_t retry_ms;    /* when this retry of owed work began; 0 if it is no retry */
    json_t *fatal_tries; /* by try number, the errors that have ended the transaction */

    /* Of the current transaction. */
    int64_t number;    /* the checkpoint's */
    int64_t pruned_at; /* a stamp */
    int64_t tries;
    size_t settled; /* the changes that are no longer owed */
    bool has_set_aside;
    bool has_erasures; /* `_erased` has rows, of any account */
};

/* Fails with "another_writer" if the owner yields, and the last writer was not of its store. */
bool sql_check_writer(struct sql_destination *db, struct error *error);
/* Stores this run's epoch, which fences off earlier runs. Fails if a later run has done so. */
bool sql_take_epoch(struct sql_destination *db, struct error *error);
/* If opening has reset a stream, a run whose epoch we share would write its stale state back. */
bool sql_fence_joined_run(struct sql_destination *db, struct error *error);
/* Begins a transaction, and fails unless the run still holds its epoch. */
bool commit_begin(struct commit *commit, bool expects_refusals, struct error *error);
/* Does so for a turn of upkeep, and begins its savepoint. */
bool commit_begin_upkeep(struct sql_destination *db, struct error *error);

/* truncation.c */

/* A select list for the witness: the account that should have rows in {table}, and its first. */
#define WITNESS_ROW(column)                                                                        \
    "(SELECT " column " FROM {table} AS t WHERE t._account_id = "                                  \
    "(SELECT account_with_rows " OWN_CLAIM_AS_P ") ORDER BY t.id LIMIT 1)"
#define WITNESS                                                                                    \
    "(SELECT account_with_rows " OWN_CLAIM_AS_P                                                    \
    "), " WITNESS_ROW("t.id") ", " WITNESS_ROW("{parent}") ", {layout}"
enum witness_column { WITNESS_ACCOUNT, WITNESS_ID, WITNESS_PARENT, WITNESS_LAYOUT };

/*
 * Fails if the stream's table was emptied. Call it before each write, since a new row would hide
 * the loss. Reads `*witness` unless the caller has done so. The caller owns it.
 */
bool truncation_check(struct sql_destination *db, const char *stream, json_t **witness,
                      struct error *error);
/* Call this after a write that may have added the first row or removed the last. */
bool truncation_update_witness(struct sql_destination *db, const char *stream, struct error *error);
/* Records a loss in a claim. `was_emptied` counts the losses; 0.1.0 wrote "yes". */
#define NOTE_LOSS                                                                                  \
    "account_with_rows = NULL, was_emptied = "                                                     \
    "CAST(CAST(coalesce(nullif(was_emptied, 'yes'), '0') AS bigint) + 1 AS text) "
/* During a run: fails if any table was emptied. Checks only every few seconds. */
bool truncation_watch(struct sql_destination *db, struct error *error);
/* After sql_ensure_tables: takes back all that was said of the tables that it has made. */
bool truncation_note_made_tables(struct sql_destination *db, struct error *error);
/* On opening: removes the checkpoints of emptied tables, so that they are loaded again. */
bool truncation_reset_streams(struct sql_destination *db, json_t *claims, struct error *error);

/* owed.c */

/* Reads the handle's `owed` afresh, in the caller's transaction. */
bool owed_load(struct sql_destination *db, struct error *error);
/* Does so in a transaction of its own, if `owed` is stale. */
bool owed_refresh(struct sql_destination *db, struct error *error);
bool sql_owes(const struct sql_destination *db, const char *stream);
/* Stores a refused part. On entry, `error` says why it was refused. */
bool owed_set_aside(struct commit *commit, const struct batch_stream *part, struct error *error);
/* Removes the owed changes that the part, now written, has replaced. */
bool owed_settle(struct sql_destination *db, const struct batch_stream *part, struct error *error);

/* erased.c and erase.c; personal.h has what they share with sweep.c and scrub.c. */

/* The batch without erased customers' personal data. What is new in it is in the arena. */
const struct batch *erased_filter_batch(struct commit *commit, const struct batch *batch,
                                        struct arena *arena, struct error *error);
/* Does the handle's `erasure` work if it is due, in transactions of its own. */
bool erasure_advance(struct sql_destination *db, bool at_once, struct error *error);
/* Adds an owed_to_json line if that work was refused. */
void erasure_add_owed(const struct sql_destination *db, json_t *lines);

/* scrub.c */

struct scrub {
    const struct stream *stream;
    bool is_left; /* the pipeline has written the stream, and no longer selects it */
    struct refusal refusal;
};

/* On opening, and so before any row is written: records the filters, and queues their scrubs. */
bool scrub_plan(struct sql_destination *db, json_t *claims, struct error *error);
/* Scrubs for about half a second, in transactions of its own. */
bool scrub_advance(struct sql_destination *db, bool at_once, struct error *error);
bool scrub_is_unfinished(const struct sql_destination *db);
/* Adds an owed_to_json line for each scrub that its table refuses. */
void scrub_add_owed(const struct sql_destination *db, json_t *lines);

/* walks.c */

/* Stores the part's marks and id lists. */
bool commit_findings(struct commit *commit, const struct batch_stream *part, struct error *error);

/* apply.c, refusals.c and write.c */

/* An object whose keys are the accounts that the part changes. */
json_t *part_accounts(const struct batch_stream *part);
/* Claims each part's stream for those accounts. */
bool commit_claim_parts(struct commit *commit, const struct batch_stream *parts, size_t part_count,
                        struct error *error);
/* Applies the part's records, deletes and sets by the rules in destination.h. */
bool commit_rows(struct commit *commit, const struct batch_stream *part, struct error *error);
/* Claims and applies the part, and sets aside whatever is refused. */
bool commit_around_refusals(struct commit *commit, const struct batch_stream *part,
                            struct error *error);
bool commit_batch(struct commit *commit, const struct batch *batch, struct error *error);

/* sql_stale_rows, for a query that has `mentions`. */
json_t *sql_rows_mentioning(struct sql_destination *db, const struct stale_query *query,
                            struct error *error);
