/* The column that each top-level field gets: making, writing, filling and describing it. */
#pragma once

#include "sql/private.h"

/*
 * fields.c. SQL that writes `_raw_data` must write the fields' plain columns too. Call
 * sql_hold_columns first, and put these into the statement's pattern. `table` is the stream's name,
 * or that of another described table with its fields. `json` is an expression of the type of
 * `_raw_data`, and may have placeholders. Each list starts with a comma, or is empty, as it always
 * is in SQLite. The caller frees it.
 */

/* In a table's `fields` in `_tables`, in place of a type: the column of that name is the user's. */
#define USERS_COLUMN "user"

/* Whether all plain columns with the names of fields are theirs, though none is recorded. */
bool table_has_only_own_columns(const json_t *table_schema);
/* Whether the column of that name, which the table has, holds the field in every row. */
bool table_has_filled(const json_t *table_schema, const char *field);
/* The column as it is; `other_type` lasts as long as `table_schema`. */
struct field_column table_field_column(const struct sql_destination *db, const json_t *table_schema,
                                       struct column field);
/* `, "a", "b"`, for an INSERT. */
char *sql_field_names(const struct sql_destination *db, const char *stream, const char *table);
/* Their values. Each reads `json` again, so make it the `object.data` of JSON_READ_ONCE. */
char *sql_field_values(const struct sql_destination *db, const char *stream, const char *table,
                       const char *json);
/* The rest of a SET list, as in `SET _raw_data = {json}%s`. It reads `json` once. */
char *sql_field_assignments(const struct sql_destination *db, const char *stream, const char *table,
                            const char *json);
/* Appends a condition: that column of the row `t` does not hold what `json` has. */
void field_add_difference(const struct sql_destination *db, const struct field_column *column,
                          const char *json, struct buffer *pattern);
/* A condition: some such column of the row `t` does not hold what its `_raw_data` has. */
char *sql_fields_differ(const struct sql_destination *db, const char *stream, const char *table);
/* The name under which `_tables` stores the type. */
const char *field_type_name(enum column_type type);

/* comments.c */

/* Appends a comment for the table and each of its columns, but for the keys of `commented`. */
void comments_add(const struct sql_destination *db, const struct stream *stream,
                  const json_t *commented, struct buffer *sql);
/* Does so for an existing table, whose own comments stay. */
bool comments_add_missing(struct sql_destination *db, const struct stream *stream,
                          struct buffer *sql, struct error *error);

/* users_columns.c */

/*
 * Of the `count` fields, whose columns in `table` are not yet recorded, those whose column is the
 * user's own, as keys. Takes no lock that outlasts it. The transaction goes on after a table error.
 */
json_t *users_columns_find(struct sql_destination *db, const char *table,
                           const struct column *fields, size_t count, struct error *error);

/* field_setup.c */

/* Appends the definition of each field that the table lacks, after `separator`. */
void fields_add_missing(const struct sql_destination *db, const struct stream *stream,
                        const json_t *table_schema, const char *separator, struct buffer *sql);
/* Appends the statement that records a table that is being made. `table` is as in fields.c. */
void fields_record_new_table(const struct sql_destination *db, const struct stream *stream,
                             const char *table, struct buffer *sql);
/* Appends what an existing table needs, if anything. `report` logs what cannot be done. */
bool fields_plan(struct sql_destination *db, const struct stream *stream, const char *table,
                 bool report, struct buffer *sql, struct error *error);

/* fill.c */

/* On opening: queues a fill for each of the catalog's tables and history tables that needs one. */
void fill_plan(struct sql_destination *db);
/* Fills for about half a second, in transactions of its own. */
bool fill_advance(struct sql_destination *db, bool at_once, struct error *error);
bool fill_is_unfinished(const struct sql_destination *db);
/* Plans the fills and sees them through, unless the run is stopped. Fails if one is refused. */
bool fill_all(struct sql_destination *db, struct error *error);
/* Adds an owed_to_json line for each fill that its table refuses. */
void fill_add_owed(const struct sql_destination *db, json_t *lines);
