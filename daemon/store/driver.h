/*
 * All that differs between the databases that can hold the store. The queries are written once, in
 * the SQL that they share, with parameters named as `$name`.
 */
#pragma once

#include "common/error.h"

/* The codes of the failures after which a transaction that was not committed can be run again. */
#define STORE_DEADLOCK "store_deadlock"
#define STORE_UNREACHABLE "store_unreachable"
/* The codes of the other transient failures. */
#define STORE_BUSY "store_busy"
#define STORE_FULL "disk_full"

#define STORE_DAMAGE_HINT                                                                          \
    "move it away, and restore a backup with: syncd migrate --from BACKUP; or make the pipelines " \
    "again in a new store, and they go on from their destinations"

/* For each connection. Each mix of NULLs or of label filters is a separate statement. */
enum { MOST_PREPARED = 256 };

/* Marks a SELECT whose rows may leave out nulls and zeros, as those that become structs may. */
#define SPARSE "/*sparse*/"

/* Marks where a write takes its FROM clause, with which one statement writes many rows. */
#define EACH_ROW "/*each row*/"

/*
 * A statement that is to run once for each object in `parameters`. With several, it must be a write
 * that has EACH_ROW, or a SELECT that compares a column with each of its parameters by `=`.
 */
struct statement {
    const char *sql;
    json_t *parameters;
    json_t *rows; /* an array that gets the result */
};

struct driver {
    const char *name;
    const char *migrations;    /* a bundle (see embed.h); a place in it, from 1, is a version */
    bool shared;               /* other daemons may be using the database */
    const char *begin;         /* starts a transaction that may write */
    const char *begin_reading; /* either of these may also select `now` */
    const char *now;           /* selects the database's time in milliseconds, as `now` */
    const char *tables;        /* selects the `name` of each table */
    const char *lock_row;      /* ends a SELECT of a row that is about to change */
    const char *skip_locked;   /* likewise for `jobs AS due` and `pipelines AS own`, with no wait */
    const char *lock_name;     /* optional: locks `$name` until the transaction ends */
    const char *lock_schema;   /* optional: a script that keeps others from migrating */
    const char *end_frozen;    /* optional: ends the sessions of daemons that froze holding locks */
    const char *reclaim;       /* optional: frees what it can, after a failure with STORE_FULL */

    void *(*open)(const char *location, struct error *error);
    /* A second connection to an existing store, for transactions that only read. */
    void *(*open_reader)(const char *location, struct error *error);
    void (*close)(void *connection);
    /* Runs any number of statements that have no parameters. */
    bool (*script)(void *connection, const char *sql, struct error *error);
    /*
     * Runs one statement and returns its rows, as an array of objects of integers, strings and
     * nulls. It fails if a parameter is absent. A boolean is 0 or 1, and an object or an array is
     * its JSON text.
     */
    json_t *(*query)(void *connection, const char *sql, const json_t *parameters,
                     struct error *error);

    /* The rest is for a shared database. `reconnect` connects, at first and after a loss. */
    bool (*reconnect)(void *connection, struct error *error);
    /* Runs the statements in one round trip, up to the first that fails. */
    bool (*query_all)(void *connection, struct statement *statements, size_t count,
                      struct error *error);
    /* Whether notifications from other daemons reach this connection. */
    bool (*is_listening)(void *connection);
    /*
     * Waits until `interrupt` is readable or something arrives. Adds a key to `called` for each
     * owner of jobs that should look at them, or an empty one for all.
     */
    void (*listen)(void *connection, int interrupt, json_t *called);
};

/* The location is the path of a file, which is created if it is missing. */
extern const struct driver store_sqlite_driver;
/* Fails if the file, which must exist, is damaged. Changes nothing. */
bool store_sqlite_inspect(const char *path, struct error *error) MUST_CHECK;
/* A connection of that driver to a private copy of the file, which need only be readable. */
void *store_sqlite_open_copy(const char *path, struct error *error);
/* The location is a URL, and the tables are in the schema `syncd`. */
extern const struct driver store_postgres_driver;

/* For the drivers: fails, naming the parameter that a statement was not given. */
static inline bool driver_lacks(const char *name, size_t length, struct error *error)
{
    return error_set(error, ERROR_BLOCKED, "store_failed", "a statement lacks its parameter $%.*s",
                     (int)length, name);
}
