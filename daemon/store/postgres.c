/*
 * The store's driver for Postgres. Every setting and lock ends with its transaction, so a pooler
 * may stand in between. Statements stay prepared only where none does.
 */
#include "store/driver.h"

#include "common/clock.h"
#include "common/crash.h"
#include "common/embed.h"
#include "common/health.h"
#include "common/json.h"
#include "common/text.h"
#include "store/postgres_statement.h"

#include <poll.h>
#include <string.h>

EMBED(postgres_migrations, "migrations/postgres.bundle");

enum { STATEMENT_SECONDS = 8, SCRIPT_SECONDS = HOUR };

struct store_connection {
    struct pg_connection pg;
    char *url;
    struct pg_settings settings;
    bool pooled; /* behind a pooler, which allows no LISTEN or prepared statements */
    bool is_reader;
    json_t *prepared; /* the names of statements, by their types and text */
    size_t names_used;
};

/* Maps pg/errors.c's codes to the store's. A NULL hint keeps the original one. */
static const struct fault {
    const char *cause, *code, *hint;
} faults[] = {
    {"deadlock", STORE_DEADLOCK, NULL},
    {"lock_timeout", STORE_BUSY, NULL},
    {"statement_timeout", STORE_BUSY, NULL},
    {"disk_full", STORE_FULL, NULL},
    {"unreachable", STORE_UNREACHABLE, NULL},
    {"connection_lost", STORE_UNREACHABLE, NULL},
    {"read_only", STORE_UNREACHABLE, NULL},
    {"login_refused", "store_refused", NULL},
    {"tls_refused", "store_refused", "check sslmode and sslrootcert in the url"},
    {"invalid_config", "store_refused", NULL},
    {"wrong_encoding", "store_refused", NULL},
    {"permission_denied", "store_failed",
     "grant the role CREATE on the database, or make it own the schema syncd"},
    {NULL, "store_failed", "see the server's log"},
};

static bool fail(struct store_connection *connection, struct error *error)
{
    const struct fault *fault = faults;
    struct error cause = *error;

    while (fault->cause && !text_equal(fault->cause, cause.code))
        fault++;
    /* After a failover, a new connection may lead to the new primary. */
    if (text_equal(cause.code, "read_only"))
        pg_close(&connection->pg);
    /* A server that shuts down says so in an error of the statement, and then hangs up. */
    error_set(error, ERROR_TRANSIENT,
              fault->cause || connection->pg.server ? fault->code : STORE_UNREACHABLE,
              "the store failed: %s", cause.message);
    error_hint(error, "%s", fault->hint ? fault->hint : cause.hint);
    if (text_equal(error->code, STORE_FULL))
        health_note(error, true);
    return false;
}

/* Detects a pooler by the made-up process id that it announces. */
static bool connect_and_listen(struct store_connection *connection, struct error *error)
{
    struct pg_connection *pg = &connection->pg;

    pg->statement_seconds = STATEMENT_SECONDS;
    json_object_clear(connection->prepared);
    if (!pg_open(pg, &connection->settings, error))
        return false;

    AUTO_RESULT PGresult *backend = pg_run(pg, "SELECT pg_backend_pid()", NULL, error);

    connection->pooled =
        backend && strtol(PQgetvalue(backend, 0, 0), NULL, 10) != PQbackendPID(pg->server);

    bool listens = backend && !connection->pooled && !connection->is_reader;
    AUTO_RESULT PGresult *listening = listens ? pg_run(pg, "LISTEN syncd", NULL, error) : NULL;

    if (!backend || (listens && !listening))
        pg_close(pg);
    return pg->server;
}

static bool reconnect(void *handle, struct error *error)
{
    struct store_connection *connection = handle;

    return connection->pg.server || connect_and_listen(connection, error) ||
           fail(connection, error);
}

static void close_connection(void *handle)
{
    struct store_connection *connection = handle;

    pg_close(&connection->pg);
    free(connection->url);
    json_decref(connection->prepared);
    free(connection);
}

static void *open_connection(const char *url, struct error *error)
{
    struct store_connection *connection = xcalloc(1, sizeof *connection);

    connection->url = xstrdup(url);
    connection->settings =
        (struct pg_settings){.url = connection->url, .url_name = "url", .ca_name = "sslrootcert"};
    connection->prepared = json_object();
    if (pg_validate(&connection->settings, error))
        return connection;
    error_prefix(error, "--store");
    close_connection(connection);
    return NULL;
}

static void *open_reader(const char *url, struct error *error)
{
    struct store_connection *connection = open_connection(url, error);

    if (connection)
        connection->is_reader = true;
    return connection;
}

static bool run_script(void *handle, const char *sql, struct error *error)
{
    struct store_connection *connection = handle;

    connection->pg.statement_seconds = SCRIPT_SECONDS;

    AUTO_RESULT PGresult *result = pg_run(&connection->pg, sql, NULL, error);

    connection->pg.statement_seconds = STATEMENT_SECONDS;
    return result || fail(connection, error);
}

/* The same text is a different statement for each mix of types. */
static const char *key_of(const struct pg_statement *statement, struct arena *arena)
{
    AUTO_BUFFER struct buffer key = {0};

    for (int i = 0; i < statement->values.count; i++)
        buffer_add_char(&key, (char)('A' + statement->values.types[i] % 26));
    buffer_add_text(&key, statement->sql);
    return arena_text(arena, key.data);
}

/* To parse and plan a statement takes the server several times as long as to run it. */
static void name_statement(struct store_connection *connection, struct pg_statement *statement,
                           struct arena *arena)
{
    if (connection->pooled || !statement->values.count)
        return;

    const char *key = key_of(statement, arena);

    if (!json_object_get(connection->prepared, key) &&
        json_object_size(connection->prepared) < MOST_PREPARED) {
        json_object_set_new(connection->prepared, key,
                            json_sprintf("syncd_%zu", connection->names_used++));
        statement->prepares = true;
    }
    statement->name = arena_text(arena, json_text(connection->prepared, key));
}

static bool run_bound(struct store_connection *connection, struct pg_statement *bound, size_t count,
                      struct arena *arena, struct error *error)
{
    /* Only the simple protocol takes several statements in one text, such as `begin`. */
    if (count == 1 && !bound->values.count)
        return (bound->result = pg_run(&connection->pg, bound->sql, NULL, error));
    for (size_t i = 0; i < count; i++)
        name_statement(connection, &bound[i], arena);

    bool ok = pg_run_all(&connection->pg, bound, count, error);

    for (size_t i = 0; i < count; i++)
        if (bound[i].prepares)
            json_object_del(connection->prepared, key_of(&bound[i], arena));
    return ok;
}

#ifdef CRASH_POINTS
static const char *crash_point_of(const struct statement *statements, size_t count)
{
    const char *point = NULL;

    for (size_t i = 0; i < count; i++)
        point = crash_if_committing("store.postgres", statements[i].sql);
    return point;
}
#endif

static bool run_statements(void *handle, struct statement *statements, size_t count,
                           struct error *error)
{
    CRASH_AROUND(crash_point_of(statements, count));
    struct store_connection *connection = handle;
    AUTO_ARENA struct arena arena = {0};
    struct pg_statement *bound = arena_allocate(&arena, count, sizeof *bound);

    for (size_t i = 0; i < count; i++)
        if (!postgres_bind(&statements[i], &bound[i], &arena, error))
            return false;

    bool connected = connection->pg.server;
    bool ok = run_bound(connection, bound, count, &arena, error) || fail(connection, error);

    /* Note it now, since later statements say only that the connection failed earlier. */
    if (connected && !connection->pg.server)
        health_note(error, false);
    for (size_t i = 0; i < count; i++) {
        if (ok)
            postgres_read_rows(bound[i].result, statements[i].rows);
        PQclear(bound[i].result);
    }
    return ok;
}

static json_t *run_query(void *handle, const char *sql, const json_t *parameters,
                         struct error *error)
{
    AUTO_JSON json_t *each = json_pack("[O*]", parameters);
    AUTO_JSON json_t *rows = json_array();

    return run_statements(handle, &(struct statement){sql, each, rows}, 1, error)
               ? json_incref(rows)
               : NULL;
}

static bool is_listening(void *handle)
{
    const struct store_connection *connection = handle;

    return connection->pg.server && !connection->pooled;
}

static bool take_notifications(PGconn *server, json_t *called)
{
    for (PGnotify *each; server && (each = PQnotifies(server)); PQfreemem(each))
        if (each->be_pid != PQbackendPID(server))
            json_object_set_new(called, each->extra, json_true());
    return json_object_size(called);
}

static void await_notifications(void *handle, int interrupt, json_t *called)
{
    struct pg_connection *pg = &((struct store_connection *)handle)->pg;
    struct pollfd sources[] = {{interrupt, POLLIN, 0}, {PQsocket(pg->server), POLLIN, 0}};

    if (take_notifications(pg->server, called) || poll(sources, COUNT_OF(sources), -1) <= 0 ||
        !sources[1].revents)
        return;
    if (PQconsumeInput(pg->server)) {
        take_notifications(pg->server, called);
        return;
    }
    /* Notifications will be missed from now on, so wake every listener. */
    pg_close(pg);
    json_object_set_new(called, "", json_true());
}

/* A daemon that freezes or is cut off loses its locks before others give up waiting. */
#define SETTINGS                                                                                   \
    " SET LOCAL search_path = syncd; SET LOCAL jit = off;"                                         \
    " SET LOCAL idle_in_transaction_session_timeout = '3s';"                                       \
    " SET LOCAL lock_timeout = '5s'; SET LOCAL statement_timeout = '8s';"
/*
 * The table of jobs is mostly dead rows, which the planner does not count. Only a plain index scan
 * marks their entries, so that the next scan skips them.
 */
#define INDEX_SCANS " SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
#define NOW "SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint AS now"

const struct driver store_postgres_driver = {
    .name = "postgres",
    .migrations = postgres_migrations,
    .shared = true,
    .begin = "BEGIN ISOLATION LEVEL READ COMMITTED;" SETTINGS INDEX_SCANS NOW
             ", CASE current_setting('synchronous_commit') WHEN 'off'"
             " THEN set_config('synchronous_commit', 'local', true) END",
    .begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" SETTINGS NOW,
    .now = NOW,
    .tables = "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'syncd'",
    .lock_row = " FOR NO KEY UPDATE",
    .skip_locked = " FOR NO KEY UPDATE OF own, due SKIP LOCKED",
    .lock_name = "SELECT pg_advisory_xact_lock(hashtext('syncd'), hashtext($name))",
    /* IF NOT EXISTS alone would need CREATE on the database even when the schema is there. */
    .lock_schema = "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;"
                   " SELECT pg_advisory_xact_lock(hashtext('syncd'), 0);"
                   " DO 'BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = ''syncd'')"
                   " THEN CREATE SCHEMA syncd; END IF; END'",
    /* No time-out fires while the server is partway through a message from or to its client. */
    .end_frozen = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS other"
                  " WHERE datname = current_database() AND usename = current_user"
                  " AND application_name = current_setting('application_name')"
                  " AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')"
                  " AND state_change < clock_timestamp() - interval '3s'"
                  " AND EXISTS (SELECT FROM pg_locks WHERE pid = other.pid"
                  " AND mode <> 'AccessShareLock' AND relation IN"
                  " ('pipelines'::regclass, 'jobs'::regclass, 'credentials'::regclass))",
    .open = open_connection,
    .open_reader = open_reader,
    .close = close_connection,
    .script = run_script,
    .query = run_query,
    .reconnect = reconnect,
    .query_all = run_statements,
    .is_listening = is_listening,
    .listen = await_notifications,
};
