/* The Postgres handle, and writing records through it, in binary form so nothing needs escaping. */
#pragma once

#include "connectors/postgres/login.h"
#include "sql/sql.h"

struct postgres_config {
    struct postgres_login login;
    const char *schema; /* NULL if none is given */
    bool keeps_deleted;
};

/* The destination's handle. */
struct postgres {
    struct sql_destination db;
    struct postgres_config config;
    struct pg_connection connection;
    struct pg_connection second; /* open only while it builds indexes */
    enum { LZ4_UNKNOWN, LZ4_ABSENT, LZ4_PRESENT } lz4;
};

static inline struct postgres *postgres_of(struct sql_destination *db)
{
    return (struct postgres *)db;
}

static inline struct pg_connection *connection_of(struct sql_destination *db)
{
    return &postgres_of(db)->connection;
}

/*
 * The dialect's `upsert`. In a large part, records with no existing row, tombstone or newer set go
 * straight into the table by COPY. The rest go in one INSERT that compares stamps. Both fill
 * the fields' columns.
 */
bool postgres_upsert(struct sql_destination *db, const struct batch_stream *part,
                     struct error *error);
