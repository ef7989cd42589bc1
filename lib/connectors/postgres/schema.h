/* Where the tables are when a pipeline names no schema, and which are a Sync Engine's. */
#pragma once

#include "sql/sql.h"

/* Not `public`, which hosts such as Supabase serve to anyone. */
#define DEFAULT_SCHEMA "stripe"

/* Whether `c`, a row of pg_class, is a table of synced rows. */
#define IS_SYNCED_TABLE                                                                            \
    "c.relkind IN ('r', 'p') AND NOT c.relispartition AND (SELECT count(*) FROM pg_attribute "     \
    "WHERE attrelid = c.oid AND attname IN ('id', '_account_id', '_raw_data')) = 3"

/* Whether a row of pg_index serves any look-up by its first column. */
#define IS_USABLE_INDEX "indisvalid AND indpred IS NULL AND indkey[0] > 0"

/*
 * Switches the handle to `public` if the pipeline's copy is there, where 0.1.0 and Stripe's Sync
 * Engine put it. Otherwise the handle keeps the default schema.
 */
bool postgres_find_schema(struct sql_destination *db, struct error *error);

/* The dialect's `list_engine_tables`, `list_engine_changes` and `list_dependents`. */
extern const char postgres_engine_tables[], postgres_engine_changes[], postgres_dependents[];
