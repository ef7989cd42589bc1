/* The versions of rows, in `<stream>_history`. */
#pragma once

#include "sql/private.h"

/* history_table.c */

/* Whether `table_schemas` has the stream's history table. */
bool history_table_exists(const struct sql_destination *db, const char *stream);
/* Removes the history tables from the result of sql_list_tables. */
void history_leave_out_tables(const struct sql_destination *db, json_t *tables);
void history_add_create(const struct sql_destination *db, const struct stream *stream,
                        struct buffer *sql);
/* Makes missing history tables and their columns. Call it after sql_ensure_tables. */
bool history_ensure_tables(struct sql_destination *db, struct error *error);
/* Has each pipeline make a new pass (see history_pass.c) over the streams in `list`. */
bool history_restart_passes(struct sql_destination *db, const struct buffer *list,
                            struct error *error);

/* history.c. Call sql_hold_columns or truncation_check for the stream first. */

/* One that is unfinished; see history_pass.c. */
struct history_pass {
    const struct stream *stream;
    bool awaits_load;
    struct refusal refusal;
};

/* NULL if the stream has none. */
struct history_pass *history_find_pass(const struct sql_destination *db, const char *stream);

/*
 * Makes the versions of each key, a row of account and id, end in the state that the table has, and
 * joins those that are equal. A missing row whose removal left no stamp closes its version only
 * with `closes_unexplained`. The history table must be described.
 */
bool history_reconcile(struct sql_destination *db, const char *stream, const json_t *keys,
                       bool closes_unexplained, struct error *error);
/* Joins the versions of the `keys`, a list, that a rewrite has made equal. Reads no other table. */
bool history_join_equal(struct sql_destination *db, const char *stream, const struct buffer *keys,
                        struct error *error);
/* These enclose the writing of a part. The first returns `children`, those that `sets` may remove.
 */
json_t *history_prepare(struct sql_destination *db, const struct batch_stream *part,
                        const struct buffer *sets, struct error *error);
bool history_record(struct sql_destination *db, const struct batch_stream *part,
                    const json_t *children, struct error *error);

/* history_pass.c. The last three do for passes what scrub.c's do for scrubs. */

/* On opening, after the truncation check: records which passes are needed, and queues them. */
bool history_plan_passes(struct sql_destination *db, json_t *claims, struct error *error);
/* Says that the stream's table is complete, so that a row that it lacks is gone. */
void history_note_loaded(struct sql_destination *db, const char *stream);
bool history_advance_passes(struct sql_destination *db, bool at_once, struct error *error);
bool history_is_unfinished(const struct sql_destination *db);
void history_add_owed(const struct sql_destination *db, json_t *lines);
