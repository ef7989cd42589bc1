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
#include "pg/connection.h"

#include <poll.h>
#include <string.h>

EMBED(postgres_migrations, "migrations/postgres.bundle");

enum { STATEMENT_SECONDS = 8, SCRIPT_SECONDS = HOUR };
enum { BOOL_OID = 16, INT8_OID = 20, INT2_OID = 21, INT4_OID = 23, NUMERIC_OID = 1700 };

struct store_connection {
    struct pg_connection pg;
    char *url;
    struct pg_settings settings;
    bool pooled;      /* behind a pooler, which allows no LISTEN or prepared statements */
    json_t *prepared; /* the names of statements, by their types and text */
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

    AUTO_RESULT PGresult *listening =
        backend && !connection->pooled ? pg_run(pg, "LISTEN syncd", NULL, error) : NULL;

    if (!listening && !connection->pooled)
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

static bool run_script(void *handle, const char *sql, struct error *error)
{
    struct store_connection *connection = handle;

    connection->pg.statement_seconds = SCRIPT_SECONDS;

    AUTO_RESULT PGresult *result = pg_run(&connection->pg, sql, NULL, error);

    connection->pg.statement_seconds = STATEMENT_SECONDS;
    return result || fail(connection, error);
}

/*
 * Writes `sql` with numbered parameters, and returns their values. A NULL goes into the text, where
 * it needs no type. Fails if a parameter is absent.
 */
static json_t *number_parameters(const char *sql, const json_t *parameters, struct buffer *numbered,
                                 struct error *error)
{
    AUTO_JSON json_t *values = json_array();
    bool quoted = false;

    for (const char *at = sql; *at; at++) {
        size_t length =
            *at == '$' && !quoted ? strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_0123456789") : 0;
        json_t *value = length ? json_object_getn(parameters, at + 1, length) : NULL;

        quoted ^= *at == '\'';
        if (!length) {
            buffer_add_char(numbered, *at);
        } else if (!value) {
            driver_lacks(at + 1, length, error);
            return NULL;
        } else if (json_is_null(value)) {
            buffer_add_text(numbered, "NULL");
        } else {
            json_array_append_new(values, json_is_boolean(value) ? json_integer(json_is_true(value))
                                                                 : json_incref(value));
            buffer_printf(numbered, "$%zu", json_array_size(values));
        }
        at += length;
    }
    return json_incref(values);
}

/* To parse and plan a statement takes the server several times as long as to run it. */
static PGresult *run_prepared(struct store_connection *connection, const char *sql,
                              const struct pg_values *values, struct error *error)
{
    struct pg_connection *pg = &connection->pg;
    size_t count = json_object_size(connection->prepared);
    AUTO_BUFFER struct buffer key = {0};

    for (int i = 0; i < values->count; i++)
        buffer_add_char(&key, values->types[i] == TEXT_OID ? 't' : 'i');
    buffer_add_text(&key, sql);
    if (!json_object_get(connection->prepared, key.data)) {
        AUTO_JSON json_t *name = json_sprintf("syncd_%zu", count);

        if (connection->pooled || count == MOST_PREPARED)
            return pg_run(pg, sql, values, error);
        if (!pg_prepare(pg, json_string_value(name), sql, values, error))
            return NULL;
        json_object_set(connection->prepared, key.data, name);
    }
    return pg_run_prepared(pg, json_text(connection->prepared, key.data), values, error);
}

static PGresult *run_bound(struct store_connection *connection, const char *sql,
                           const json_t *values, struct error *error)
{
    size_t count = json_array_size(values), i;
    AUTO_FREE Oid *types = xcalloc(count + 1, sizeof *types);
    AUTO_FREE char **texts = xcalloc(count + 1, sizeof *texts);
    struct pg_values bound = {(int)count, types, (const char *const *)texts, NULL, NULL};
    json_t *value;

    json_array_foreach (values, i, value) {
        types[i] = json_is_integer(value) ? INT8_OID : TEXT_OID;
        texts[i] = json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
    }
    PGresult *result = count ? run_prepared(connection, sql, &bound, error)
                             : pg_run(&connection->pg, sql, NULL, error);

    for (i = 0; i < count; i++)
        free(texts[i]);
    return result;
}

static json_t *read_value(const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);

    if (PQgetisnull(result, row, column))
        return json_null();
    if (type == BOOL_OID)
        return json_integer(*text == 't');
    if (type == INT8_OID || type == INT4_OID || type == INT2_OID || type == NUMERIC_OID)
        return json_integer(strtoll(text, NULL, 10));
    return json_string_nocheck(text);
}

static json_t *run_query(void *handle, const char *sql, const json_t *parameters,
                         struct error *error)
{
    CRASH_AROUND_SQL("store.postgres", sql);
    struct store_connection *connection = handle;
    AUTO_BUFFER struct buffer numbered = {0};
    AUTO_JSON json_t *values = number_parameters(sql, parameters, &numbered, error);

    if (!values)
        return NULL;

    bool connected = connection->pg.server;
    AUTO_RESULT PGresult *result = run_bound(connection, numbered.data, values, error);

    if (!result) {
        fail(connection, error);
        /* Note it now, since later statements say only that the connection failed earlier. */
        if (connected && !connection->pg.server)
            health_note(error, false);
        return NULL;
    }
    json_t *rows = json_array();

    for (int i = 0; i < PQntuples(result); i++) {
        json_t *row = json_object();

        for (int j = 0; j < PQnfields(result); j++)
            json_object_set_new_nocheck(row, PQfname(result, j), read_value(result, i, j));
        json_array_append_new(rows, row);
    }
    return rows;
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

const struct driver store_postgres_driver = {
    .name = "postgres",
    .migrations = postgres_migrations,
    .shared = true,
    /* A daemon that freezes or is cut off loses its locks before others give up waiting. */
    .begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = syncd;"
             " SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = '3s';"
             " SET LOCAL lock_timeout = '5s'; SET LOCAL statement_timeout = '8s';"
             " SELECT set_config('synchronous_commit', 'local', true)"
             " WHERE current_setting('synchronous_commit') = 'off'",
    .now = "SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint AS now",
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
    .close = close_connection,
    .script = run_script,
    .query = run_query,
    .reconnect = reconnect,
    .is_listening = is_listening,
    .listen = await_notifications,
};
