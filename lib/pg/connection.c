#include "pg/connection.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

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

struct diagnosis {
    const char *sign;
    enum error_kind kind;
    const char *code, *hint;
};

/* By the start of the SQLSTATE. The first match counts. */
static const struct diagnosis statement_faults[] = {
    {"42501", ERROR_BLOCKED, "permission_denied",
     "grant the role USAGE and CREATE on the schema, and ownership of the tables"},
    {"42P10", ERROR_BLOCKED, "table_unfit", "give the table its primary key (id, _account_id)"},
    {"55000", ERROR_BLOCKED, "table_unfit",
     "if the table is in a publication, see its replica identity and its column list"},
    {"53200", ERROR_TRANSIENT, "postgres_failed",
     "the server is short of memory, or of max_locks_per_transaction"},
    {"55P03", ERROR_TRANSIENT, "lock_timeout",
     "another session holds a lock; see pg_stat_activity"},
    {"57014", ERROR_TRANSIENT, "statement_timeout", "see whether the server is overloaded"},
    {"40P01", ERROR_TRANSIENT, "deadlock", ""},
    {"42P01", ERROR_TRANSIENT, "table_dropped", "the next run makes the table again"},
    {"3F000", ERROR_TRANSIENT, "table_dropped", "the next run makes the schema again"},
    {"42703", ERROR_TRANSIENT, "table_changed", ""},
    {"42P07", ERROR_BLOCKED, "foreign_table", "rename it, or sync into another schema"},
    {"25006", ERROR_TRANSIENT, "read_only", READ_ONLY_HINT},
    {"53100", ERROR_TRANSIENT, "disk_full", "free some space on the database server"},
    {"23", ERROR_BLOCKED, "constraint",
     "drop that constraint: syncd stores whatever the source has"},
    {"22", ERROR_BLOCKED, "bad_value",
     "drop the column or index that cannot take this value, or leave the field out with "
     "exclude_fields"},
    {"42", ERROR_BLOCKED, "postgres_refused",
     "check that the tables have the shape that `syncd schema` prints"},
    {"0A000", ERROR_TRANSIENT, "not_supported", "if this lasts, see the server's log"},
    {"54011", ERROR_BLOCKED, "postgres_refused", "leave some of the stream's fields out"},
    {"54", ERROR_BLOCKED, "too_large",
     "drop the index that cannot take this value, or leave the field out with exclude_fields"},
    {"", ERROR_TRANSIENT, "postgres_failed", "if this lasts, see the server's log"},
};

/* These two come with any SQLSTATE, or with that of a missing grant. */
static const struct diagnosis trigger_fault = {
    "", ERROR_BLOCKED, "trigger_refused",
    "a trigger or function on the table has failed: change it or drop it"};
static const struct diagnosis policy_fault = {
    "", ERROR_BLOCKED, "row_security", "give the role a policy that allows all rows of the table"};

/* libpq gives no SQLSTATE for a failed connection, so these go by its message. */
static const struct diagnosis connection_faults[] = {
    {"authentication failed", ERROR_BLOCKED, "login_refused",
     "check the user and password in the url"},
    {"no password supplied", ERROR_BLOCKED, "login_refused", "put the password in the url"},
    {"pg_hba.conf", ERROR_BLOCKED, "login_refused", "allow this host and user in pg_hba.conf"},
    {"not permitted to log in", ERROR_BLOCKED, "login_refused", "give the role LOGIN"},
    {"permission denied for", ERROR_BLOCKED, "login_refused",
     "grant the role CONNECT on the database"},
    {"certificate", ERROR_BLOCKED, "tls_refused",
     "give the CA of the server's certificate as ssl_ca_pem, and a host name that the certificate "
     "lists"},
    {"does not support SSL", ERROR_BLOCKED, "tls_refused",
     "turn TLS on in the server, or change sslmode in the url"},
    {"does not exist", ERROR_BLOCKED, "login_refused", "create it, or correct the url"},
    {"no such database", ERROR_BLOCKED, "login_refused", "create it, or correct the url"},
    {"session is read-only", ERROR_TRANSIENT, "read_only", READ_ONLY_HINT},
    {"too many", ERROR_TRANSIENT, "unreachable", "the server has no connection to spare"},
    {"connection slots", ERROR_TRANSIENT, "unreachable", "the server has no connection to spare"},
    {"invalid sslmode", ERROR_INVALID, "invalid_config", "correct the url"},
    {"", ERROR_TRANSIENT, "unreachable",
     "check that the server is running, and the host and port in the url"},
};

static bool fail(const struct diagnosis *diagnosis, const char *what, const char *message,
                 struct error *error)
{
    /* libpq's further lines repeat the first or give general advice. */
    error_set(error, diagnosis->kind, diagnosis->code, "%s: %.*s", what,
              (int)strcspn(message, "\n"), message);
    return error_hint(error, "%s", diagnosis->hint);
}

static const char *url_key(const json_t *config)
{
    return json_text(config, "connection_string") ? "connection_string" : "url";
}

/* A bare @ or / in a password would turn part of it into a host or port, which errors quote. */
static bool url_is_sound(const char *url)
{
    if (!text_starts_with(url, "postgres://") && !text_starts_with(url, "postgresql://"))
        return false;
    const char *rest = strstr(url, "//") + 2;
    if (rest[strcspn(rest, "@/")] == '@')
        rest = strchr(rest, '@') + 1;
    if (rest[strcspn(rest, "@?")] == '@')
        return false;

    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool sound = options;
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (text_equal(option->keyword, "port") && option->val)
            sound = !option->val[strspn(option->val, "0123456789,")];
    PQconninfoFree(options);
    return sound;
}

bool link_validate(const json_t *config, struct error *error)
{
    const char *authority = json_text(config, "ssl_ca_pem");
    AUTO_FREE char *url = xstrdup(json_text(config, url_key(config)));

    if (!url)
        return error_invalid(error, "url", "is required");
    if (json_text(config, "url") && !text_equal(json_text(config, "url"), url))
        return error_invalid(error, "connection_string", "is another name for url; give only one");
    if (!url_is_sound(text_trim(url))) {
        error_invalid(error, url_key(config), "is not a Postgres URL that libpq can read");
        return error_hint(error,
                          "write postgres://user:password@host:5432/database, with any of "
                          "@ / ? %% in the password percent-encoded, and only libpq's parameters");
    }
    if (authority && !strstr(authority, "-----BEGIN CERTIFICATE-----"))
        return error_invalid(error, "ssl_ca_pem",
                             "must be the PEM text of a certificate, not a file's name");
    return true;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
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

static PGconn *connect_to(const char *url, const char *authority_path)
{
    /* The URL overrides what comes before it. A NULL value is no setting. */
    const char *const settings[][2] = {
        {"connect_timeout", "10"},
        {"keepalives_idle", "30"},
        {"keepalives_interval", "10"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", "60000"},
        {"application_name", "syncd"},
        /* A name that cannot exist: the daemon's own ~/.pgpass is not for pipelines to use. */
        {"passfile", "/dev/null/none"},
        {"sslmode", authority_path ? "verify-full" : NULL},
        {"target_session_attrs",
         names_several_hosts(PQconninfoParse(url, NULL)) ? "read-write" : NULL},
        {"dbname", url},
        {"sslrootcert", authority_path},
        {"client_encoding", "UTF8"},
    };
    const char *keys[COUNT_OF(settings) + 1] = {0}, *values[COUNT_OF(settings) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keys[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return must_allocate(PQconnectdbParams(keys, values, 1));
}

static bool check_connection(PGconn *connection, struct error *error)
{
    if (PQstatus(connection) != CONNECTION_OK) {
        const struct diagnosis *fault = connection_faults;
        const char *message = PQerrorMessage(connection);
        while (!strstr(message, fault->sign))
            fault++;
        /* There is a line for each address tried: quote the one that was recognised. */
        const char *line = strstr(message, fault->sign);
        while (line > message && line[-1] != '\n')
            line--;
        return fail(fault, "cannot connect to Postgres", line, error);
    }
    const char *encoding = PQparameterStatus(connection, "server_encoding");
    if (!text_equal(encoding, "UTF8")) {
        error_set(error, ERROR_BLOCKED, "wrong_encoding",
                  "database \"%s\" has encoding %s, not UTF8", PQdb(connection),
                  encoding ? encoding : "unknown");
        return error_hint(
            error, "use one made with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0");
    }
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    PQsetnonblocking(connection, 1);
    return true;
}

bool link_open(struct link *link, const json_t *config, struct error *error)
{
    const char *authority = json_text(config, "ssl_ca_pem");
    AUTO_FREE char *url = xstrdup(json_text(config, url_key(config)));

    if (!link_validate(config, error))
        return false;
    /* libpq takes a CA only as a file. */
    int file = authority ? memfd_create("ssl_ca_pem", MFD_CLOEXEC) : -1;
    AUTO_FREE char *path = authority ? xasprintf("/proc/self/fd/%d", file) : NULL;
    if (authority && (file < 0 || dprintf(file, "%s\n", authority) < 0))
        error_set(error, ERROR_TRANSIENT, "system", "cannot hold ssl_ca_pem: %s", strerror(errno));
    else
        link->connection = connect_to(text_trim(url), path);
    if (file >= 0)
        close(file);
    if (link->connection && !check_connection(link->connection, error))
        link_close(link);
    link->opened_at = clock_monotonic();
    return link->connection;
}

void link_close(struct link *link)
{
    PQfinish(link->connection);
    link->connection = NULL;
}

static bool lose(struct link *link, const char *reason, struct error *error)
{
    static const struct diagnosis lost = {"", ERROR_TRANSIENT, "connection_lost",
                                          "check the server, and any pooler or network in between"};

    fail(&lost, "lost the connection to Postgres", reason, error);
    link_close(link);
    return false;
}

/*
 * libpq may read only half of a TLS record of 16 KiB, which proxies send. The rest is then in
 * OpenSSL, where poll does not see it.
 */
static bool holds_unread_input(PGconn *connection)
{
    const SSL *tls = PQsslStruct(connection, "OpenSSL");

    return tls && SSL_pending(tls);
}

/* Waits until all output is sent and, if `result` is set, one can be taken without blocking. */
static bool await(struct link *link, bool result, struct error *error)
{
    double deadline = clock_monotonic() + link->patience + MIN(link->patience / 2, GRACE_SECONDS);

    for (;;) {
        int unsent = PQflush(link->connection);
        if (unsent < 0)
            return lose(link, PQerrorMessage(link->connection), error);
        if (!unsent && !(result && PQisBusy(link->connection)))
            return true;
        double left = deadline - clock_monotonic();
        if (left <= 0)
            return lose(link, "the server does not answer", error);
        struct pollfd socket = {PQsocket(link->connection), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        bool ready =
            holds_unread_input(link->connection) || poll(&socket, 1, (int)(left * 1000) + 1) > 0;
        if (ready && !PQconsumeInput(link->connection))
            return lose(link, PQerrorMessage(link->connection), error);
    }
}

/* Whether a user's function has raised the error, for a reason other than the server's state. */
static bool is_from_function(const PGresult *result, const char *state)
{
    static const char *const of_server[] = {"08", "25", "40", "53", "55P03", "57", "58", "XX"};
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);

    for (size_t i = 0; i < COUNT_OF(of_server); i++)
        if (text_starts_with(state, of_server[i]))
            return false;
    return text_starts_with(state, "P0") ||
           (context && (strstr(context, "SQL function") || strstr(context, "PL/")));
}

/* Only the primary message is passed on: the details may quote a row. */
static void diagnose(const PGresult *result, struct error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const struct diagnosis *fault = statement_faults;

    state = state ? state : "";
    while (!text_starts_with(state, fault->sign))
        fault++;
    if (is_from_function(result, state))
        fault = &trigger_fault;
    else if (text_equal(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION),
                        "ExecWithCheckOptions"))
        fault = &policy_fault;
    fail(fault, "Postgres", message ? message : PQresultErrorMessage(result), error);
}

static PGresult *collect(struct link *link, struct error *error)
{
    PGresult *last = NULL;
    struct error later;
    bool failed = false;

    while (await(link, true, failed ? &later : error)) {
        PGresult *result = PQgetResult(link->connection);
        if (!result && !failed)
            return last;
        if (!result)
            break;
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_COPY_IN)
            return result;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failed) {
            diagnose(result, error);
            failed = true;
        }
    }
    PQclear(last);
    /* The servers may have changed roles, and only a new connection finds the primary. */
    if (failed && link->connection && text_equal(error->code, "read_only") &&
        names_several_hosts(PQconninfo(link->connection)))
        link_close(link);
    return NULL;
}

static bool is_open(struct link *link, struct error *error)
{
    return link->connection || lose(link, "it failed earlier", error);
}

static PGresult *collect_if_sent(struct link *link, bool sent, struct error *error)
{
    return sent || lose(link, PQerrorMessage(link->connection), error) ? collect(link, error)
                                                                       : NULL;
}

PGresult *link_run(struct link *link, const char *sql, const struct link_values *values,
                   struct error *error)
{
    if (!is_open(link, error))
        return NULL;

    int sent = values ? PQsendQueryParams(link->connection, sql, values->count, values->types,
                                          values->values, values->sizes, values->formats, 0)
                      : PQsendQuery(link->connection, sql);

    return collect_if_sent(link, sent, error);
}

bool link_prepare(struct link *link, const char *name, const char *sql,
                  const struct link_values *values, struct error *error)
{
    if (!is_open(link, error))
        return false;

    int sent = PQsendPrepare(link->connection, name, sql, values->count, values->types);
    AUTO_RESULT PGresult *result = collect_if_sent(link, sent, error);

    return result;
}

PGresult *link_run_prepared(struct link *link, const char *name, const struct link_values *values,
                            struct error *error)
{
    if (!is_open(link, error))
        return NULL;

    int sent = PQsendQueryPrepared(link->connection, name, values->count, values->values,
                                   values->sizes, values->formats, 0);
    PGresult *result = collect_if_sent(link, sent, error);

    if (!result && text_equal(error->code, "not_supported"))
        lose(link, "a table has changed under a prepared statement", error);
    return result;
}

bool link_copy(struct link *link, struct buffer *data, struct error *error)
{
    if (PQputCopyData(link->connection, data->data, (int)data->size) != 1)
        return lose(link, PQerrorMessage(link->connection), error);
    buffer_truncate(data, 0);
    return await(link, false, error);
}

bool link_copy_end(struct link *link, struct error *error)
{
    if (PQputCopyEnd(link->connection, NULL) != 1)
        return lose(link, PQerrorMessage(link->connection), error);
    AUTO_RESULT PGresult *result = collect(link, error);
    return result;
}
