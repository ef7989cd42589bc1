#include "pg/connection.h"

#include "common/clock.h"
#include "common/text.h"
#include "pg/guest.h"
#include "pg/trust.h"
#include "pg/url.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* The server's own statement time-out gets up to this long to answer first. */
enum { GRACE_SECONDS = 15 };

#define TABLE_CHANGED "a table has changed under a prepared statement"

/* The clean form of the settings' URL, which the caller frees; or NULL. */
static char *clean_url(const struct pg_settings *settings, struct error *error)
{
    AUTO_FREE char *schema = NULL;
    AUTO_FREE char *url =
        settings->url ? pg_url_clean(settings->url, &schema, settings->url_name, error) : NULL;

    if (!settings->url)
        error_invalid(error, settings->url_name, "is required");
    /* A destination's schema was taken out of its URL when its config was tidied. */
    else if (schema)
        error_invalid(error, settings->url_name,
                      "has a parameter for a schema, which is not used here");
    else if (url && pg_trust_validate(url, settings->url_name, error))
        return xstrdup(url);
    return NULL;
}

bool pg_validate(const struct pg_settings *settings, struct error *error)
{
    if (settings->ca_pem && !strstr(settings->ca_pem, "-----BEGIN CERTIFICATE-----"))
        return error_invalid(error, settings->ca_name,
                             "must be the PEM text of a certificate, not a file's name");

    AUTO_FREE char *url = clean_url(settings, error);

    return url != NULL;
}

/* Consumes `options`. */
static bool names_several_hosts(PQconninfoOption *options)
{
    bool several = false;

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        several |=
            text_starts_with(option->keyword, "host") && option->val && strchr(option->val, ',');
    PQconninfoFree(options);
    return several;
}

static PGconn *connect_to(const char *url, const char *ca_path)
{
    struct pg_trust trust = pg_trust_choose(url, ca_path);
    /* The URL overrides what comes before it. A NULL value is no setting. */
    const char *const settings[][2] = {
        {"connect_timeout", "10"},
        {"keepalives_idle", "30"},
        {"keepalives_interval", "10"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", "60000"},
        {"application_name", "syncd"},
        /* A path that cannot exist, so that pipelines cannot use the daemon's ~/.pgpass. */
        {"passfile", "/dev/null/none"},
        {"sslmode", trust.mode},
        {"target_session_attrs",
         names_several_hosts(PQconninfoParse(url, NULL)) ? "read-write" : NULL},
        {"dbname", url},
        {"sslrootcert", trust.authorities},
        {"client_encoding", "UTF8"},
    };
    const char *keys[COUNT_OF(settings) + 1] = {0}, *values[COUNT_OF(settings) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keys[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return pg_connect(keys, values);
}

static bool check_connection(PGconn *server, const char *ca_name, struct error *error)
{
    if (PQstatus(server) != CONNECTION_OK)
        return pg_connect_error(PQerrorMessage(server), ca_name, error);

    const char *encoding = PQparameterStatus(server, "server_encoding");
    if (!text_equal(encoding, "UTF8")) {
        error_set(error, ERROR_BLOCKED, "wrong_encoding",
                  "database \"%s\" has encoding %s, not UTF8", PQdb(server),
                  encoding ? encoding : "unknown");
        return error_hint(
            error, "use one made with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0");
    }
    PQsetnonblocking(server, 1);
    return true;
}

bool pg_open(struct pg_connection *connection, const struct pg_settings *settings,
             struct error *error)
{
    const char *ca_pem = settings->ca_pem;
    AUTO_FREE char *url = pg_validate(settings, error) ? clean_url(settings, error) : NULL;

    if (!url)
        return false;
    /* libpq takes a CA only as a file. */
    int file = ca_pem ? memfd_create("ca", MFD_CLOEXEC) : -1;
    AUTO_FREE char *path = ca_pem ? xasprintf("/proc/self/fd/%d", file) : NULL;
    if (ca_pem && (file < 0 || dprintf(file, "%s\n", ca_pem) < 0))
        error_set(error, ERROR_TRANSIENT, "system", "cannot hold %s: %s", settings->ca_name,
                  strerror(errno));
    else
        connection->server = connect_to(url, path);
    if (file >= 0)
        close(file);
    if (connection->server && !check_connection(connection->server, settings->ca_name, error))
        pg_close(connection);
    connection->opened_at = clock_monotonic();
    return connection->server;
}

void pg_close(struct pg_connection *connection)
{
    PQfinish(connection->server);
    connection->server = NULL;
}

static bool fail_as_lost(struct pg_connection *connection, const char *reason, struct error *error)
{
    pg_lost_error(reason, error);
    pg_close(connection);
    return false;
}

/*
 * libpq may read only half of a TLS record of 16 KiB, which proxies send. The rest is then in
 * OpenSSL, where poll does not see it.
 */
static bool holds_unread_input(PGconn *server)
{
    const SSL *tls = PQsslStruct(server, "OpenSSL");

    return tls && SSL_pending(tls);
}

/* Waits until all output is sent and, if `result` is set, a result can be read without blocking. */
static bool await(struct pg_connection *connection, bool result, struct error *error)
{
    double deadline = clock_monotonic() + connection->statement_seconds +
                      MIN(connection->statement_seconds / 2, GRACE_SECONDS);

    for (;;) {
        int unsent = PQflush(connection->server);
        if (unsent < 0)
            return fail_as_lost(connection, PQerrorMessage(connection->server), error);
        if (!unsent && !(result && PQisBusy(connection->server)))
            return true;
        double left = deadline - clock_monotonic();
        if (left <= 0)
            return fail_as_lost(connection, "the server does not answer", error);
        struct pollfd socket = {PQsocket(connection->server), unsent ? POLLIN | POLLOUT : POLLIN,
                                0};
        bool ready =
            holds_unread_input(connection->server) || poll(&socket, 1, (int)(left * 1000) + 1) > 0;
        if (ready && !PQconsumeInput(connection->server))
            return fail_as_lost(connection, PQerrorMessage(connection->server), error);
    }
}

static PGresult *collect(struct pg_connection *connection, struct error *error)
{
    PGresult *last = NULL;
    struct error later;
    bool failed = false;

    while (await(connection, true, failed ? &later : error)) {
        PGresult *result = PQgetResult(connection->server);
        if (!result && !failed)
            return last;
        if (!result)
            break;
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_IN || PQresultStatus(result) == PGRES_SINGLE_TUPLE)
            return result;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failed) {
            pg_statement_error(result, error);
            failed = true;
        }
    }
    PQclear(last);
    /* The servers may have changed roles, and only a new connection finds the primary. */
    if (failed && connection->server && text_equal(error->code, "read_only") &&
        names_several_hosts(PQconninfo(connection->server)))
        pg_close(connection);
    return NULL;
}

static bool is_open(struct pg_connection *connection, struct error *error)
{
    return connection->server || fail_as_lost(connection, "it failed earlier", error);
}

static PGresult *collect_if_sent(struct pg_connection *connection, bool sent, struct error *error)
{
    return sent || fail_as_lost(connection, PQerrorMessage(connection->server), error)
               ? collect(connection, error)
               : NULL;
}

PGresult *pg_run(struct pg_connection *connection, const char *sql, const struct pg_values *values,
                 struct error *error)
{
    if (!is_open(connection, error))
        return NULL;

    int sent = values ? PQsendQueryParams(connection->server, sql, values->count, values->types,
                                          values->values, values->sizes, values->formats, 0)
                      : PQsendQuery(connection->server, sql);

    return collect_if_sent(connection, sent, error);
}

bool pg_start(struct pg_connection *connection, const char *sql, struct error *error)
{
    return is_open(connection, error) &&
           (PQsendQuery(connection->server, sql)
                ? await(connection, false, error)
                : fail_as_lost(connection, PQerrorMessage(connection->server), error));
}

bool pg_poll(struct pg_connection *connection, bool *is_done, struct error *error)
{
    if (!is_open(connection, error))
        return false;
    if (!PQconsumeInput(connection->server))
        return fail_as_lost(connection, PQerrorMessage(connection->server), error);
    *is_done = !PQisBusy(connection->server);

    AUTO_RESULT PGresult *result = *is_done ? collect(connection, error) : NULL;

    return result || !*is_done;
}

bool pg_scan(struct pg_connection *connection, const char *sql, const struct pg_values *values,
             pg_row_visitor *visit, void *context, struct error *error)
{
    if (!is_open(connection, error))
        return false;

    bool sent = PQsendQueryParams(connection->server, sql, values->count, values->types,
                                  values->values, values->sizes, values->formats, 0) &&
                PQsetSingleRowMode(connection->server);

    for (;;) {
        AUTO_RESULT PGresult *result = collect_if_sent(connection, sent, error);

        if (!result || PQresultStatus(result) != PGRES_SINGLE_TUPLE)
            return result;
        if (!visit(context, result, error)) {
            pg_close(connection);
            return false;
        }
    }
}

bool pg_prepare(struct pg_connection *connection, const char *name, const char *sql,
                const struct pg_values *values, struct error *error)
{
    if (!is_open(connection, error))
        return false;

    int sent = PQsendPrepare(connection->server, name, sql, values->count, values->types);
    AUTO_RESULT PGresult *result = collect_if_sent(connection, sent, error);

    return result;
}

PGresult *pg_run_prepared(struct pg_connection *connection, const char *name,
                          const struct pg_values *values, struct error *error)
{
    if (!is_open(connection, error))
        return NULL;

    int sent = PQsendQueryPrepared(connection->server, name, values->count, values->values,
                                   values->sizes, values->formats, 0);
    PGresult *result = collect_if_sent(connection, sent, error);

    if (!result && text_equal(error->code, "not_supported"))
        fail_as_lost(connection, TABLE_CHANGED, error);
    return result;
}

static bool send_statement(PGconn *server, const struct pg_statement *statement)
{
    const struct pg_values *values = &statement->values;

    if (!statement->name)
        return PQsendQueryParams(server, statement->sql, values->count, values->types,
                                 values->values, values->sizes, values->formats, 0);
    return (!statement->prepares ||
            PQsendPrepare(server, statement->name, statement->sql, values->count, values->types)) &&
           PQsendQueryPrepared(server, statement->name, values->count, values->values,
                               values->sizes, values->formats, 0);
}

/* After a failure, which `*ok` notes, the server skips the rest, but still answers for each. */
static PGresult *collect_next(struct pg_connection *connection, bool *ok, struct error *error)
{
    struct error later;
    PGresult *result = connection->server ? collect(connection, *ok ? error : &later) : NULL;

    *ok = *ok && result;
    if (*ok)
        return result;
    PQclear(result);
    return NULL;
}

bool pg_run_all(struct pg_connection *connection, struct pg_statement *statements, size_t count,
                struct error *error)
{
    if (!is_open(connection, error))
        return false;

    bool ok = PQenterPipelineMode(connection->server);
    struct error later;

    for (size_t i = 0; ok && i < count; i++)
        ok = send_statement(connection->server, &statements[i]);
    if (!ok || !PQpipelineSync(connection->server))
        return fail_as_lost(connection, PQerrorMessage(connection->server), error);
    for (struct pg_statement *each = statements; each < statements + count; each++) {
        if (each->prepares) {
            PQclear(collect_next(connection, &ok, error));
            each->prepares = !ok;
        }
        each->result = collect_next(connection, &ok, error);
    }
    if (!connection->server || !await(connection, true, ok ? error : &later))
        return false;
    PQclear(PQgetResult(connection->server));
    if (!PQexitPipelineMode(connection->server))
        return fail_as_lost(connection, PQerrorMessage(connection->server), ok ? error : &later);
    return ok || (text_equal(error->code, "not_supported") &&
                  fail_as_lost(connection, TABLE_CHANGED, error));
}

bool pg_copy(struct pg_connection *connection, struct buffer *data, struct error *error)
{
    if (PQputCopyData(connection->server, data->data, (int)data->size) != 1)
        return fail_as_lost(connection, PQerrorMessage(connection->server), error);
    buffer_truncate(data, 0);
    return await(connection, false, error);
}

bool pg_copy_end(struct pg_connection *connection, struct error *error)
{
    if (PQputCopyEnd(connection->server, NULL) != 1)
        return fail_as_lost(connection, PQerrorMessage(connection->server), error);
    AUTO_RESULT PGresult *result = collect(connection, error);
    return result;
}
