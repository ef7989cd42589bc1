/* Getting records into Postgres, in binary form so that nothing needs escaping. */
#pragma once

#include "pg/connection.h"
#include "sql/sql.h"

/* The destination's handle. */
struct postgres {
    struct tables tables;
    struct link link;
    enum { LZ4_UNKNOWN, LZ4_ABSENT, LZ4_PRESENT } lz4;
};

static inline struct link *link_of(struct tables *tables)
{
    return &((struct postgres *)tables)->link;
}

/*
 * The dialect's `upsert`. In a big part, the records that no row, tombstone or newer set stands in
 * the way of are copied straight into the table. The rest go in one guarded INSERT.
 */
bool postgres_upsert(struct tables *tables, const struct batch_stream *part, struct error *error);
