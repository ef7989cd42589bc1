/*
 * A destination for any SQL database: setup, ownership, the batch rules and reading back, in SQL
 * that both Postgres and SQLite accept. A connector supplies a `struct dialect`, and fills its
 * `struct destination` with SQL_DESTINATION. Functions fail as destination.h describes, and the
 * caller owns any JSON that they return.
 */
#pragma once

#include "common/buffer.h"
#include "engine/destination.h"
#include "sql/view_dialect.h"

/* A statement has its own values in $1 to $4, then the pipeline, account, epoch and stream. */
enum { SQL_OWN_VALUES = 4, SQL_VALUES = 8 };

/* How far a run has come with the indexes of its tables. Times are on the monotonic clock. */
struct indexing {
    size_t stream;  /* the catalog's earlier ones need nothing more of this run */
    bool is_beside; /* a statement is running on the second connection */
    double started_at, looked_at;
    double stalled_since; /* 0 unless the work waits for a lock */
};

/* Of a turn of upkeep; see upkeep.c. */
struct refusal {
    int64_t at; /* 0 unless the last turn was refused */
    struct error cause;
};

/* What a writer still has to do about erased or dropped data; see erase.c. */
struct erasure_work {
    bool was_checked; /* for what an earlier run has left undone */
    bool is_pending;  /* `_erased` may have ids to sweep */
    bool must_purge;  /* removed data may still be in the database's files */
    double due_at;    /* on the monotonic clock */
    struct refusal refusal;
};

/*
 * An open destination. A connector's handle starts with this struct, which owns all that it points
 * to except `dialect`, `request` and `schema_name`.
 */
struct sql_destination {
    const struct dialect *dialect;
    const struct destination_request *request;
    const char *schema_name; /* NULL if the database has no schemas */
    char *schema;            /* what goes before a table's name: a quoted name and a dot, or "" */
    bool keeps_deleted;      /* a deleted object's row stays, with `_deleted_at` set */
    char *pipeline_id;       /* the owner's, or the one chosen for a pipeline with no id */
    char *destination_id;    /* NULL until the bookkeeping has been made */
    /* By table, what `describe` and `_tables` say of it; see layout.c. */
    json_t *table_schemas;
    json_t *table_names; /* by stream, where that is not its table's name; see table_names.c */
    /* While this is set, an engine's plural table is chosen even over one that syncd has made. */
    bool prefers_plural;
    int64_t epoch;
    int64_t commits;             /* how many the owner has ever made, as of its last write */
    int64_t ceiling;             /* of the current batch or query; 0 for none */
    bool must_release_savepoint; /* put off, so that it can share the next script's round trip */
    json_t *checkpoint_rows;     /* (key, state) as read on opening; NULL once used or outdated */

    bool has_borrowed;                     /* its connection from the request's lane */
    const char *brief_waits, *usual_waits; /* the dialect's, or its `lane_waits` for both */

    json_t *owed; /* a summary of `_owed`: lines of owed_to_json, grouped by stream */
    bool owed_is_stale;
    json_t *locked; /* by name, the streams whose tables could not be read at the last try */
    /* By name, the streams whose tables were missing or emptied; false if another made them. */
    json_t *lost;
    json_t *emptied; /* by name, those whose rows were lost, now or in an earlier run */
    json_t *filled;  /* by name, those whose tables had rows of the pipeline on opening */
    double next_truncation_check; /* on the monotonic clock */
    struct scrub *scrubs;         /* the unfinished ones */
    size_t scrub_count;
    struct fill *fills; /* likewise */
    size_t fill_count;
    struct history_pass *history_passes; /* likewise */
    size_t history_pass_count;
    struct indexing indexing;
    struct catalog *left_streams; /* no longer selected, but to be scrubbed; or NULL */
    struct erasure_work erasure;

    bool has_feed;     /* `changes` is on */
    int64_t retention; /* of changes, in seconds */
    bool must_prune;
    double next_pruning; /* on the monotonic clock */

    /* What the current transaction does as it commits. The objects are by stream. */
    json_t *gaps, *feed_starts; /* the streams that get a gap, and those that get their first */
    json_t *pruned;             /* the last seq that was removed */
    json_t *drafted;            /* the streams that have rows in `_change_drafts` */
    int64_t draft_key;
    struct buffer last_statements; /* these share the round trip of the COMMIT */
};

enum connection_purpose {
    CONNECT_TO_WRITE,   /* creates the database if it is missing */
    CONNECT_IF_EXISTS,  /* creates nothing */
    CONNECT_AGAIN,      /* an open handle has given its connection back, and goes on */
    CONNECT_TO_RESERVE, /* creates nothing, and commits need not survive a power cut */
};

/* A column that the writer fills with a field. Its strings last until the next sql_hold_columns. */
struct field_column {
    struct column field;
    const char *other_type; /* NULL unless a user has given it another type than syncd would */
};

struct field_columns {
    struct field_column *list;
    size_t count;
};

#define AUTO_FIELD_COLUMNS __attribute__((cleanup(field_columns_release)))

static inline void field_columns_release(struct field_columns *columns)
{
    free(columns->list);
}

/* The cells are text or NULL, and last only for the visit. False ends the scan with this error. */
typedef bool sql_row_visitor(void *context, const char *const *cells, struct error *error);
enum { SQL_SCAN_COLUMNS = 4 };

struct dialect {
    size_t handle_size;
    const struct view_dialect *views;
    bool ignores_case;        /* of ASCII letters in names, even quoted ones */
    const char *elements;     /* the table of the `value`s in the JSON array $1 */
    const char *listed_ids;   /* the table of the strings, as `value`, in the JSON text `l.ids` */
    const char *time;         /* `k.stamp` as the value of a time column */
    const char *json;         /* `k.note` as the value of `_raw_data` */
    const char *stamp;        /* `_updated_at` in Unix seconds */
    const char *microseconds; /* the time now, since 1970 */
    const char *unflushed;    /* optional: ends a RETURNING list, and makes the commit async */
    const char *time_type;
    const char *base_columns; /* the definitions of `id`, `_account_id` and `_raw_data` */
    const char *add_column;   /* with %s for the table: what goes between two added columns */
    /*
     * For the {list} of tables: rows of (table, fact, name, remark). The facts "columns" and
     * "indexed" have a row for each column, and for each that starts a usable index. A column's
     * remark is optional: its type, after "generated " if it is so. These optional facts have no
     * name: "check", a CHECK to drop; "layout", see below; "is_foreign", if the role may not alter
     * the table; "stays_generated", if the server cannot make a generated column plain. The one
     * view that counts as a table is `_sync_status`, for which any fact will do.
     */
    const char *describe;
    /*
     * Optional, with %s for the schema and the table: a text that changes with the table's columns.
     * It is the fact "layout", a space, and the size of the table's `fields` in `_tables`.
     */
    const char *layout;
    const char *list_tables; /* the names of all tables that have `_raw_data` and `_account_id` */
    /*
     * Optional: likewise, those that have the columns of any Sync Engine's tables; and with each a
     * cell that is NULL unless it has that engine's own time of the last write.
     */
    const char *list_engine_tables;
    /*
     * Optional, for such a table, whose quoted name is $1 and bare name $2: the statements that
     * drop what the engine has put in syncd's way, and that make the key by which syncd writes.
     */
    const char *list_engine_changes;
    /*
     * With that, for the table whose quoted name is $1: rows of a name and a statement, which give
     * its readers and the views on it to whatever has its name when they are run.
     */
    const char *list_dependents;
    /* Optional: these set a short lock time-out, and the usual one, for the transaction. */
    const char *brief_waits, *usual_waits;
    /*
     * Optional: replaces both on a borrowed connection, which other runs are waiting for. It gives
     * up almost at once, and the run then waits for the lock with no connection.
     */
    const char *lane_waits;
    const char *check_at_once; /* optional: makes deferred constraints immediate */

    bool has_escape_strings;  /* a backslash is safe only in a literal of the form E'' */
    const char *json_type;    /* of a column that holds a document */
    const char *lock_counter; /* optional: waits for all who are updating `_change_counter` */
    const char *notify;       /* optional: a SELECT that wakes the feed's readers */
    const char *unlogged;     /* optional: goes before TABLE if no row of it is ever committed */
    /* What goes before and after an expression; see TIME_OF and the others in private.h. */
    const char *time_of[2], *seconds_of[2], *content_of[2], *digest_of[2];
    /* With %s for an alias and %d for a place: that element of its `streams[p.stream]`, as text. */
    const char *stream_element;
    const char *json_patch; /* with %s for two objects: their merge, in which null removes a key */
    /* Optional: changes in place what `json` would refuse in a record's data. */
    void (*make_storable)(char *data);

    /* Parses the config into the handle, with no I/O: sets `keeps_deleted`, and any schema. */
    void (*configure)(struct sql_destination *db, const json_t *config);
    /* Optional: whether the database does not exist yet. */
    bool (*is_absent)(const struct sql_destination *db);
    bool (*connect)(struct sql_destination *db, enum connection_purpose purpose,
                    struct error *error);
    /* Called even if `connect` has failed. */
    void (*disconnect)(struct sql_destination *db);
    /*
     * These three pass a connection between handles with the same `address`, which the caller
     * frees. `detach` leaves in the handle a connection that is unfit for reuse. `attach` closes
     * such a one, and `connect` follows it.
     */
    char *(*address)(struct sql_destination *db);
    struct kept_connection (*detach)(struct sql_destination *db);
    void (*attach)(struct sql_destination *db, void *connection);
    /* Optional, after a "lock_timeout": ends an earlier runner's session. True if there was one. */
    bool (*evict_frozen_runner)(struct sql_destination *db);

    /* Appends a field's type, and any expression that generates it. */
    void (*define_field)(struct buffer *sql, const struct column *column);
    /* Optional, if fields' columns are plain: their types, by `enum column_type`. */
    const char *const *field_types;
    /* With those: appends to a pattern the column's value for the JSON expression `json`. */
    void (*add_field_value)(const struct sql_destination *db, struct buffer *pattern,
                            const struct field_column *column, const char *json);
    /*
     * With those. The {list} has generated columns of the table $2, each with its field as the
     * note. Selects the fields whose expressions do more than read them.
     */
    const char *list_custom_expressions;
    /* Runs statements that have no values. */
    bool (*execute)(struct sql_destination *db, const char *script, struct error *error);
    /* Returns the rows, as arrays of strings and nulls. */
    json_t *(*query)(struct sql_destination *db, const char *sql,
                     const char *const values[SQL_VALUES], struct error *error);
    /* Like `query`, but holds one row at a time. After a failed visit the handle may be unusable.
     */
    bool (*scan)(struct sql_destination *db, const char *sql, const char *const values[SQL_VALUES],
                 sql_row_visitor *visit, void *context, struct error *error);
    /* Optional, right after `begin`: all statements see one moment, and may take hours. */
    const char *long_read;
    bool (*begin)(struct sql_destination *db, bool writing, struct error *error);
    /* Optional: locks out other setups until the transaction ends, and creates the schema. */
    bool (*lock_schema)(struct sql_destination *db, struct error *error);
    /*
     * For {table}, whose quoted name is also $1, one row: NULL unless the table is too large to
     * index in a moment; and "building", "waiting" or NULL, for work on its indexes in any session.
     */
    const char *index_state;
    /*
     * Optional: these run a statement on a second connection, outside any transaction, without
     * waiting for it. `leave_beside` closes that connection, if it is open, and cancels nothing.
     */
    bool (*start_beside)(struct sql_destination *db, const char *statement, struct error *error);
    bool (*poll_beside)(struct sql_destination *db, bool *is_done, struct error *error);
    void (*leave_beside)(struct sql_destination *db);
    /* With those: selects a row if any syncd is building an index in the database, or is about to.
     */
    const char *other_builds;
    /* Optional, if there is COMMENT ON: the columns of the table $1 that have one; "" for itself.
     */
    const char *list_comments;
    /*
     * Optional, outside a transaction: wipes replaced rows from the database's files. Fails with
     * "lock_timeout" if other connections prevent that for about `seconds`.
     */
    bool (*purge)(struct sql_destination *db, double seconds, struct error *error);
    /* Optional: renews the planner's sample values of {table}, which its readers can query. */
    const char *analyze;
    /* Writes the part's records, by rule 2 of `struct batch_stream`. */
    bool (*upsert)(struct sql_destination *db, const struct batch_stream *part,
                   struct error *error);
};

/* A cell of a row that sql_query returned. NULL for SQL's NULL, and if there is no row. */
const char *sql_cell(const json_t *row, size_t column);
/*
 * Appends a row to a JSON list. Given as $1, {list} is the table k (account_id, id, stamp, note).
 */
void sql_list_add(struct buffer *list, const char *account_id, const char *id, int64_t stamp,
                  const char *note);
/* Appends a quoted name. A name that Postgres would truncate or refuse gets a hash at its end. */
void sql_add_name(struct buffer *sql, const char *name);
/* Appends `text` between two `quote`s, doubling those in it. */
void sql_add_quoted(struct buffer *sql, char quote, const char *text);

/* Appends `text` as a string constant. */
void sql_add_literal(const struct sql_destination *db, const char *text, struct buffer *sql);
/* Appends SQL to a pattern, so that sql_expand takes none of it for a placeholder. */
void sql_add_verbatim(struct buffer *pattern, const char *text);

/* The plain columns of `table` that hold the stream's fields; none if the database generates all.
 */
struct field_columns sql_field_columns(const struct sql_destination *db, const char *stream,
                                       const char *table);
/* Appends `prefix` and the quoted name of the field's column to a pattern. */
void sql_add_field_name(struct buffer *pattern, const char *prefix, const char *field);
/* A FROM item whose `object.data` is the expression `json`, parsed or decompressed only once. */
#define JSON_READ_ONCE(json) "(SELECT (" json ") || '{}' AS data OFFSET 0) AS object"

/* Fills in the {placeholders} that statement.c lists. `stream` may be NULL. The caller frees it. */
char *sql_expand(const struct sql_destination *db, const char *stream, const char *pattern);
/* Expands and runs one statement. Its own values, all text, end with NULL. */
json_t *sql_query(struct sql_destination *db, const char *stream, struct error *error,
                  const char *pattern, ...) __attribute__((sentinel));

/* Sets the schema that statements use. `name` must outlive the handle. */
void sql_use_schema(struct sql_destination *db, const char *name);
/* Whether the database computes `id` and `_account_id`, so that a writer must leave them out. */
bool sql_generates_key(const struct sql_destination *db, const char *stream);
/* Appends the statement that makes the schema. */
void sql_add_create_schema(const struct sql_destination *db, struct buffer *sql);

enum presence {
    COPY_ABSENT,
    COPY_UNRECORDED, /* a selected stream has rows of the account, and no writer is recorded */
    COPY_RECORDED,   /* the bookkeeping names the pipeline as a writer */
};

/* Looks for the pipeline's copy in the handle's schema, in a transaction of its own. */
bool sql_find_copy(struct sql_destination *db, enum presence *presence, struct error *error);

typedef bool sql_step(struct sql_destination *db, struct error *error);
/* Connects, does `step` unless it is NULL, and disconnects. An absent database passes. */
bool sql_with_connection(const struct destination_request *request, sql_step *step,
                         struct error *error) MUST_CHECK;

/* For a connector's `validate`: checks the settings of views. */
bool sql_validate_views(const json_t *config, struct error *error);

/* The members of `struct destination`; see destination.h. */
bool sql_setup(const struct destination_request *request, struct error *error);
bool sql_check_claims(const struct destination_request *request, struct error *error);
bool sql_teardown(const struct destination_request *request, struct error *error);
bool sql_erase(const struct destination_request *request, const char *id, bool *has_more,
               struct error *error);
bool sql_as_erased(void *handle, const struct record **records, size_t count, struct arena *arena,
                   struct error *error);
bool sql_finish(void *handle, struct error *error);
json_t *sql_sample(const struct destination_request *request, struct error *error);
char *sql_render_ddl(const struct destination_request *request);
json_t *sql_dbt_sources(const struct destination_request *request, const char *name);
void *sql_open(const struct destination_request *request, struct error *error);
void *sql_open_reserver(const struct destination_request *request, struct error *error);
void sql_close(void *handle);
void sql_give_back(void *handle);
bool sql_borrow(void *handle, struct error *error);
bool sql_reserve(void *handle, uint64_t key, double seconds, double *wait, struct error *error);
bool sql_write(void *handle, const struct batch *batch, struct error *error);
json_t *sql_retry_owed(void *handle, bool at_once, struct error *error);
bool sql_is_unfinished(void *handle);
double sql_build_indexes(void *handle, bool at_once);
bool sql_has_lost_rows(void *handle, const char *stream);
bool sql_was_emptied(void *handle, const char *stream);
bool sql_began_empty(void *handle, const char *stream);
json_t *sql_read_losses(void *handle);
json_t *sql_read_checkpoint(void *handle, struct error *error);
json_t *sql_read_states(void *handle, const struct state_query *query, struct error *error);
json_t *sql_stale_rows(void *handle, const struct stale_query *query, struct error *error);
bool sql_read_rows(void *handle, const struct stream *stream, const char *account_id,
                   const json_t *ids, row_visitor *visit, void *context, struct error *error);
json_t *sql_read_marks(void *handle, const struct stream *stream, const json_t *after, size_t limit,
                       struct error *error);
json_t *sql_read_stamps(void *handle, const struct stamp_query *query, struct error *error);
json_t *sql_read_ids(void *handle, const struct id_list *which, size_t limit, struct error *error);
bool sql_read_set(void *handle, struct child_set *set, struct error *error);
bool sql_count_checked(void *handle, const struct stream *stream, int64_t *count,
                       struct error *error);
bool sql_clear_marks(void *handle, struct error *error);
bool sql_check_feed(const struct destination_request *request, struct error *error);
struct feed *sql_open_feed(const struct destination_request *request, struct error *error);

/* All members of a `struct destination` but its `connector`. */
#define SQL_DESTINATION(its_dialect)                                                               \
    .dialect = (its_dialect), .read_stamps = sql_read_stamps, .setup = sql_setup,                  \
    .views_key = VIEWS_KEY, .dbt_sources = sql_dbt_sources, .check_claims = sql_check_claims,      \
    .teardown = sql_teardown, .sample = sql_sample, .schema = sql_render_ddl, .open = sql_open,    \
    .open_reserver = sql_open_reserver, .close = sql_close, .give_back = sql_give_back,            \
    .borrow = sql_borrow, .reserve = sql_reserve, .write = sql_write,                              \
    .read_checkpoint = sql_read_checkpoint, .retry_owed = sql_retry_owed,                          \
    .is_unfinished = sql_is_unfinished, .build_indexes = sql_build_indexes,                        \
    .stale_rows = sql_stale_rows, .read_rows = sql_read_rows, .read_marks = sql_read_marks,        \
    .read_set = sql_read_set, .read_ids = sql_read_ids, .count_checked = sql_count_checked,        \
    .clear_marks = sql_clear_marks, .has_lost_rows = sql_has_lost_rows,                            \
    .was_emptied = sql_was_emptied, .read_states = sql_read_states, .check_feed = sql_check_feed,  \
    .erase = sql_erase, .as_erased = sql_as_erased, .finish = sql_finish,                          \
    .open_feed = sql_open_feed, .began_empty = sql_began_empty, .read_losses = sql_read_losses
