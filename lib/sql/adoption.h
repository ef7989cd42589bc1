/* Taking over the tables of a Sync Engine. */
#pragma once

#include "sql/private.h"

/* replaced_table.c. `replaced` is an object, which the first fills for the second. */

/* If syncd has made a table for the stream beside the engine's, renames it out of the way. */
bool replaced_set_aside(struct sql_destination *db, const char *stream, json_t *replaced,
                        struct error *error);
/* Once the engine's tables have all their columns: makes the old names lead to them. */
bool replaced_redirect(struct sql_destination *db, json_t *replaced, struct error *error);

/* adoption_streams.c */

/* Fills the request's `inherited`. Unless it `searches`, it knows only tables that were taken. */
bool adoption_check_streams(struct sql_destination *db, bool searches, struct error *error);

/* adoption_checks.c, adoption_ddl.c and adoption.c. The catalog's tables must be described. */

/* Fails with "older_api_version" if a column of the `streams`, its keys, would lose its values. */
bool adoption_check_columns(struct sql_destination *db, const json_t *streams, struct error *error);
/* Whether the next is worth its query. It is cheap in a database with no server. */
bool adoption_has_signs(const struct sql_destination *db);
/* Names the Sync Engine's tables that no pipeline writes. The bookkeeping must exist. */
bool adoption_warn_of_stale_tables(struct sql_destination *db, struct error *error);
/* Appends the statements for one table, and fills `recorded`, its `fields` in `_tables`. */
bool adoption_add_changes(struct sql_destination *db, const struct stream *stream, json_t *recorded,
                          struct buffer *sql, struct error *error);
/* adoption_check_columns, for the engine's tables that the owner has not written yet. */
bool adoption_check(struct sql_destination *db, struct error *error);
/* Does that, and converts the tables that need it. Their streams become keys of `adopted`. */
bool adoption_run(struct sql_destination *db, json_t *adopted, json_t *replaced,
                  struct error *error);
void adoption_announce(const struct sql_destination *db, json_t *adopted);
