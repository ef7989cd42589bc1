/* What the files of this folder share, and connectors do not need. */
#pragma once

#include "sql/sql.h"

enum { SQL_NAME_LIMIT = 63 };

/* Conditions on bookkeeping rows: the owner's; of a stream in the list; a key of such a stream. */
#define MINE "pipeline_id = {pipeline} AND source_account_id = {account}"
#define LISTED_STREAM "stream IN (SELECT id FROM {list})"
#define LISTED_KEY                                                                                 \
    "EXISTS (SELECT 1 FROM {list} WHERE substr(key || '.', 1, length(id) + 1) = id || '.')"

/* A value that is NULL unless {table} has a row of the account. The order makes it use an index. */
#define HAS_ROWS_OF(account)                                                                       \
    "(SELECT 1 FROM {table} AS t WHERE t._account_id = " account " ORDER BY t.id LIMIT 1)"

/* The row of `_pipelines` for the owner's own account and {stream}. It also describes the table. */
#define OWN_CLAIM "account_id = {account} AND stream = {stream} AND " MINE
#define OWN_CLAIM_AS_P "FROM {schema}_pipelines AS p WHERE " OWN_CLAIM

/* Selects the accounts that the pipeline has written to {table}, and that have rows there. */
#define ACCOUNTS_WITH_ROWS                                                                         \
    "SELECT account_id FROM {schema}_copies AS c WHERE " MINE                                      \
    " AND stream = {stream} AND " HAS_ROWS_OF("c.account_id") " IS NOT NULL"

/* A value that is NULL unless a newer version of the row `t` has been set aside. */
#define OWED_VERSION                                                                               \
    "(SELECT o.stamp FROM {schema}_owed AS o WHERE " MINE " AND o.stream = {stream} "              \
    "AND o.account_id = t._account_id AND o.id = t.id AND o.kind = 'record')"

struct sql_digits {
    char text[24];
};

struct sql_name {
    char text[SQL_NAME_LIMIT + 1];
};

struct sql_digits sql_digits(int64_t number);
/* The name that the database knows a stream or field by. */
struct sql_name sql_name(const char *name);
/* 0 for NULL, and if there is no row. */
int64_t sql_number(const json_t *row, size_t column);

/* A handle with no connection. tables_release frees it. */
struct tables *tables_new(const struct destination_request *request);
void tables_release(struct tables *tables);
/* Whether there is no database yet, and so nothing to visit. */
bool tables_is_absent(const struct destination_request *request);
/* Connects, and does `step` unless it is NULL. Returns a handle for tables_close, or NULL. */
struct tables *tables_connect(const struct destination_request *request,
                              enum connection_purpose purpose, tables_step *step,
                              struct error *error);

/* Runs a statement whose placeholders are filled in already. `value` is $1, or NULL. */
json_t *tables_query_expanded(struct tables *tables, const char *sql, const char *value,
                              struct error *error);
/* Runs a statement for its effect. `value` is $1, or NULL. */
bool tables_run(struct tables *tables, const char *stream, struct error *error, const char *pattern,
                const char *value);
/* One query in a transaction of its own, which is what gives it time-outs. */
json_t *tables_fetch(struct tables *tables, const char *stream, struct error *error,
                     const char *pattern, const char *const values[SQL_OWN_VALUES]);
/* Commits if `ok`, and otherwise rolls back. Returns whether it has committed. */
bool tables_finish(struct tables *tables, bool ok, struct error *error);
/* tables_finish; then adds `writes` to the count of commits, and tells it if asked to. */
bool tables_finish_counted(struct tables *tables, int writes, bool ok, struct error *error)
    MUST_CHECK;
bool tables_keep_deleted(const struct tables *tables);

/* NULL if there is no such table. */
json_t *tables_shape(const struct tables *tables, const char *stream);
bool shape_has_column(const json_t *shape, const char *name);
/* Adds to the shape what the database has of the tables in `list`. */
bool tables_describe(struct tables *tables, const struct buffer *list, struct error *error);
/* Makes what is missing. `report` logs what has to wait, for `alter_tables` or for an owner. */
bool tables_make(struct tables *tables, bool report, struct error *error);

/* bookkeeping.c */

/* Reads the shape afresh, and refuses bookkeeping that is too new. `catalog` may be NULL. */
bool tables_survey(struct tables *tables, const struct catalog *catalog, struct error *error);
/* Appends the statements that make the bookkeeping tables, or bring them up to this format. */
void bookkeeping_plan(const struct tables *tables, struct buffer *sql);

/* probe.c: work on a user's table that is skipped, and not waited for, if the table refuses it */

/* Whether the error is one that a single table, or a row of it, can cause while all else works. */
bool is_fault_of_table(const struct error *error);
/* Two kinds of those: one row may be the cause; one account is another pipeline's or mode's. */
bool is_fault_of_row(const struct error *error);
bool is_fault_of_account(const struct error *error);
/* A table that was locked at the last look is waited for only briefly at the next. */
void tables_note_lock(struct tables *tables, const char *stream, bool is_locked);
/*
 * These enclose such work, in a transaction. If the work was not `done` for a fault of its table,
 * the second undoes it and returns true, and `error` still says why.
 */
bool tables_try_begin(struct tables *tables, struct error *error);
bool tables_try_end(struct tables *tables, bool done, struct error *error);
/*
 * `asked` has an account id or null for each table to look at. `columns` is a select list, in which
 * these are `k.id` and `k.account_id`. Returns, by table, a row of the table's name and then those
 * columns. A table that is locked or may not be read is left out, and `error` then says why.
 */
json_t *tables_probe(struct tables *tables, const json_t *asked, const char *columns,
                     struct error *error);
/* Every table of synced rows that the destination has, each with `account_id`, to be probed. */
json_t *tables_list_all(struct tables *tables, const char *account_id, struct error *error);

/* claim.c */

/* Takes or keeps the `count` (account, stream) pairs in `list`; a stamp is a checkpoint number. */
bool tables_claim(struct tables *tables, const struct buffer *list, size_t count,
                  struct error *error);
/* Notes that the pipeline is the writer of the rows of the (account, stream) pairs in `list`. */
bool tables_record_copies(struct tables *tables, const struct buffer *list, struct error *error);
/*
 * Claims the catalog's streams for the owner's own account, and checks and records its mode.
 * Unless `kept` is NULL, gives up the other streams that are not among its keys.
 */
bool tables_claim_catalog(struct tables *tables, const json_t *kept, struct error *error);
/* Removes the checkpoints and marks of the streams in `list`, so that they are loaded again. */
bool tables_forget_loads(struct tables *tables, const struct buffer *list, struct error *error);
/* Gives up the streams in `list`, for all accounts, with their checkpoints. */
bool tables_release_streams(struct tables *tables, const struct buffer *list, struct error *error);

/* mode.c */

/* Fails with "mode_mismatch" if the owner's account has a copy here in the other mode. */
bool tables_check_mode(struct tables *tables, struct error *error);
/* The same for the connected accounts that are new among the pairs in `list`, which it records. */
bool tables_admit_accounts(struct tables *tables, const struct buffer *list, struct error *error);

/* owner.c */

/* Fails with "another_writer" if the owner yields, and the last writer was not of its store. */
bool tables_check_writer(struct tables *tables, struct error *error);
/* Fails for a runner that has lost its epoch: as above, or else with ERROR_FENCED. */
bool tables_fenced(struct tables *tables, struct error *error);

/* unnamed.c */

/* Whether the owner is unnamed, and this is one of the ids that unnamed pipelines are given. */
bool tables_is_unnamed_peer(const struct tables *tables, const char *pipeline_id);
/*
 * Sets the id that an unnamed owner is known by. If it is `claiming`, other unnamed pipelines give
 * up the streams that it selects.
 */
bool tables_identify_unnamed(struct tables *tables, bool claiming, struct error *error);

/* parked.c */

/* Puts the checkpoint that suits the catalog in use. Returns, as keys, the streams to keep. */
json_t *parked_take_turn(struct tables *tables, struct error *error);
/* A parked checkpoint no longer holds for a stream that this run writes with other options. */
bool parked_drop_outdated(struct tables *tables, struct error *error);

/* write.c, rules.c and refusals.c */

/* The writing of one batch, which may take several transactions until one commits. */
struct commit {
    struct tables *tables;
    int64_t retry_ms;    /* when this retry of owed work began; 0 if it is none */
    json_t *fatal_tries; /* by number, the errors of those that have ended the transaction */

    /* Of the transaction in hand. */
    int64_t number;    /* the checkpoint's */
    int64_t pruned_at; /* a stamp */
    int64_t tries;
    size_t settled; /* pieces that a retry has no more to do for */
    bool has_set_aside;
};

/* Begins a transaction, which fails unless the runner still holds its epoch. */
bool commit_begin(struct commit *commit, bool expects_refusals, struct error *error);
bool commit_batch(struct commit *commit, const struct batch *batch, struct error *error);
/* An object whose keys are the accounts that the part changes. */
json_t *part_accounts(const struct batch_stream *part);
/* Claims the part's stream for those accounts. */
bool commit_claims(struct commit *commit, const struct batch_stream *part, struct error *error);
/* Applies the part's records, deletes and sets by the rules in destination.h. */
bool commit_rows(struct commit *commit, const struct batch_stream *part, struct error *error);
bool commit_marks(struct commit *commit, const struct batch_stream *part, struct error *error);
/* commit_claims and commit_rows, with what they refuse set aside. */
bool commit_around_refusals(struct commit *commit, const struct batch_stream *part,
                            struct error *error);

/* owed.c */

/* Reads `tables->owed` afresh, in the caller's transaction. */
bool owed_survey(struct tables *tables, struct error *error);
/* The same in a transaction of its own, if it is stale. */
bool owed_refresh(struct tables *tables, struct error *error);
bool tables_owes(const struct tables *tables, const char *stream);
/* `error` says why the part was refused. */
bool owed_set_aside(struct commit *commit, const struct batch_stream *part, struct error *error);
/* Forgets what the part, now that it is written, has made needless. */
bool owed_settle(struct tables *tables, const struct batch_stream *part, struct error *error);

/* emptied.c */

/* On opening: has the streams whose tables were emptied loaded again. */
bool emptied_forget(struct tables *tables, struct error *error);
/* In a run: fails if one was. It looks only every few seconds. */
bool emptied_watch(struct tables *tables, struct error *error);
/* Fails if this one was. */
bool emptied_check(struct tables *tables, const char *stream, bool *has_rows, struct error *error);
/* After a write that may have added the first row or removed the last. */
bool emptied_note_rows(struct tables *tables, const char *stream, struct error *error);

/* scrub.c */

/* On opening, and so before any row is written with them: records the streams' filters. */
bool scrub_plan(struct tables *tables, struct error *error);
/* Works for a moment, in transactions of its own. */
bool scrub_advance(struct tables *tables, bool at_once, struct error *error);
/* Adds a line for each scrub that its table refuses. */
void scrub_add_owed(const struct tables *tables, json_t *lines);
void scrub_release(struct tables *tables);
