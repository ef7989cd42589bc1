/*
 * A destination for any SQL database: names, set-up, ownership, the batch rules and reading back,
 * in SQL that both Postgres and SQLite take. A connector brings a `dialect`, and makes its `struct
 * destination` with TABLES_DESTINATION.
 */
#pragma once

#include "common/buffer.h"
#include "engine/destination.h"

/* A statement has its own values in $1 to $4, then the pipeline, account, epoch and stream. */
enum { SQL_OWN_VALUES = 4, SQL_VALUES = 8 };

/* A connector's handle starts with this. All that it points to, but the first two, is owned. */
struct tables {
    const struct dialect *dialect;
    const struct destination_request *request;
    const char *schema_name; /* not owned; NULL if the database has no schemas */
    char *schema;            /* what goes before a table's name: a quoted name and a dot, or "" */
    char *pipeline_id;       /* the owner's, or the one that an unnamed pipeline is known by */
    char *destination_id;    /* NULL until the bookkeeping has been made */
    /* By table: {"columns": by name, a remark of `describe` or true; "check": a name}. */
    json_t *shape;
    int64_t epoch;
    int64_t commits; /* the owner's, ever, up to its last write */
    int64_t ceiling; /* of the batch or query in hand; 0 for none */

    json_t *owed; /* lines about `_owed`, by stream; see owed_to_json */
    bool owed_is_stale;
    json_t *locked;       /* by name, the streams whose tables could not be read at the last try */
    double next_look;     /* for emptied tables, on the monotonic clock */
    struct scrub *scrubs; /* those that are unfinished */
};

enum connection_purpose {
    CONNECT_TO_FILL,  /* the database is made if need be */
    CONNECT_TO_VISIT, /* it is not */
    CONNECT_TO_LEND,  /* likewise, and commits need not survive a power cut */
};

struct dialect {
    size_t handle_size;
    bool ignores_case;        /* of ASCII letters in names, even quoted ones */
    const char *elements;     /* the table of the `value`s in the JSON array $1 */
    const char *time;         /* `k.stamp` as the value of a time column */
    const char *json;         /* `k.note` as the value of `_raw_data` */
    const char *stamp;        /* `_updated_at` in Unix seconds */
    const char *microseconds; /* the time now, since 1970 */
    const char *unflushed;    /* optional: more of a RETURNING list, so the commit does not wait */
    const char *time_type;
    const char *base_columns; /* the definitions of `id`, `_account_id` and `_raw_data` */
    const char *add_column;   /* with %s for the table: what goes between two added columns */
    /*
     * For the {list} of tables: rows of (table, column, remark) and (table, NULL, CHECK to drop).
     * A generated key column has the remark "generated", or "convertible" if we can make it plain.
     */
    const char *describe;
    const char *list_tables; /* the names of all tables that have `_raw_data` and `_account_id` */
    /* Optional statements, for the rest of a transaction: wait briefly for locks, and as usual. */
    const char *brief_waits, *usual_waits;
    const char *check_at_once; /* optional, likewise: constraints are not put off to the commit */

    /* Optional: the schema that holds the tables, unless `connect` finds them in another. */
    const char *(*schema_name)(const json_t *config);
    /* Optional: whether there is no database yet, and so nothing to visit. */
    bool (*is_absent)(const struct tables *tables);
    bool (*connect)(struct tables *tables, enum connection_purpose purpose, struct error *error);
    /* It is called even if `connect` has failed, or was not needed. */
    void (*disconnect)(struct tables *tables);
    /* Optional, after a "lock_timeout": ends an earlier runner's session. True if there was one. */
    bool (*evict_frozen_runner)(struct tables *tables);

    /* Appends a field's type and the expression that generates it. */
    void (*define_field)(struct buffer *sql, const struct column *column);
    /* Runs statements that have no values. */
    bool (*execute)(struct tables *tables, const char *script, struct error *error);
    /* Returns the rows, as arrays of strings and nulls. */
    json_t *(*query)(struct tables *tables, const char *sql, const char *const values[SQL_VALUES],
                     struct error *error);
    bool (*begin)(struct tables *tables, bool writing, struct error *error);
    /* Optional: keeps other set-ups out until the transaction ends, and makes the schema. */
    bool (*lock_schema)(struct tables *tables, struct error *error);
    /* Rule 2 of a batch. */
    bool (*upsert)(struct tables *tables, const struct batch_stream *part, struct error *error);
};

/* Of a row of the result of tables_query. NULL for SQL's NULL, and if there is no row. */
const char *sql_cell(const json_t *row, size_t column);
/* Appends to a value for $1, which {list} reads as the table k (account_id, id, stamp, note). */
void sql_list_add(struct buffer *list, const char *account_id, const char *id, int64_t stamp,
                  const char *note);
/* Appends a quoted name. One that Postgres would cut short or refuse gets a hash at its end. */
void sql_add_name(struct buffer *sql, const char *name);
/* Appends `text` between two `quote`s, doubling those in it. */
void sql_add_quoted(struct buffer *sql, char quote, const char *text);

/* Fills in the {placeholders} that statement.c lists. `stream` may be NULL. The caller frees it. */
char *tables_expand(const struct tables *tables, const char *stream, const char *pattern);
/* Expands and runs one statement. Its own values, all text, end with NULL. */
json_t *tables_query(struct tables *tables, const char *stream, struct error *error,
                     const char *pattern, ...) __attribute__((sentinel));

/* `name` outlives the handle. */
void tables_use_schema(struct tables *tables, const char *name);
/* Whether the database computes `id` and `_account_id`, so that a writer must leave them out. */
bool tables_generates_key(const struct tables *tables, const char *stream);
/* Appends the statement that makes the schema. */
void tables_add_create_schema(const struct tables *tables, struct buffer *sql);

enum presence {
    COPY_ABSENT,
    COPY_UNRECORDED, /* a selected stream has rows of the account, and no writer is recorded */
    COPY_RECORDED,   /* the bookkeeping names the pipeline as a writer */
};

/* Looks for the pipeline's copy in the handle's schema, in a transaction of its own. */
bool tables_find_copy(struct tables *tables, enum presence *presence, struct error *error);

typedef bool tables_step(struct tables *tables, struct error *error);
/* Connects, does `step` unless it is NULL, and disconnects. An absent database passes. */
bool tables_visit(const struct destination_request *request, tables_step *step, struct error *error)
    MUST_CHECK;

/* Each does what destination.h says of its namesake. */
bool tables_setup(const struct destination_request *request, struct error *error);
bool tables_check_claims(const struct destination_request *request, struct error *error);
bool tables_teardown(const struct destination_request *request, struct error *error);
json_t *tables_sample(const struct destination_request *request, struct error *error);
char *tables_schema(const struct destination_request *request);
void *tables_open(const struct destination_request *request, struct error *error);
void *tables_open_reserver(const struct destination_request *request, struct error *error);
void tables_close(void *handle);
bool tables_reserve(void *handle, uint64_t key, double seconds, double *wait, struct error *error);
bool tables_write(void *handle, const struct batch *batch, struct error *error);
json_t *tables_retry_owed(void *handle, bool at_once, struct error *error);
bool tables_is_unfinished(void *handle);
json_t *tables_read_checkpoint(void *handle, struct error *error);
json_t *tables_stale_rows(void *handle, const struct stale_query *query, struct error *error);
bool tables_read_rows(void *handle, const struct stream *stream, const char *account_id,
                      const json_t *ids, row_visitor *visit, void *context, struct error *error);
json_t *tables_read_marks(void *handle, const struct stream *stream, const json_t *after,
                          size_t limit, struct error *error);
bool tables_read_set(void *handle, struct child_set *set, struct error *error);
bool tables_count_marks(void *handle, const struct stream *stream, int64_t *count,
                        struct error *error);
bool tables_clear_marks(void *handle, struct error *error);

/* All members of a `struct destination` but its `connector`. */
#define TABLES_DESTINATION(its_dialect)                                                            \
    .dialect = (its_dialect), .setup = tables_setup, .check_claims = tables_check_claims,          \
    .teardown = tables_teardown, .sample = tables_sample, .schema = tables_schema,                 \
    .open = tables_open, .open_reserver = tables_open_reserver, .close = tables_close,             \
    .reserve = tables_reserve, .write = tables_write, .read_checkpoint = tables_read_checkpoint,   \
    .retry_owed = tables_retry_owed, .is_unfinished = tables_is_unfinished,                        \
    .stale_rows = tables_stale_rows, .read_rows = tables_read_rows,                                \
    .read_marks = tables_read_marks, .read_set = tables_read_set,                                  \
    .count_marks = tables_count_marks, .clear_marks = tables_clear_marks,                          \
    .batch_rows_key = "batch_size"
