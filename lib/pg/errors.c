#include "pg/errors.h"

#include "common/text.h"

#include <string.h>

struct diagnosis {
    const char *pattern;
    enum error_kind kind;
    const char *code, *hint;
};

/* Matched against the start of the SQLSTATE. The first match wins. */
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

/* The SQLSTATE does not identify these two: a trigger may raise any, and a policy raises 42501. */
static const struct diagnosis trigger_fault = {
    "", ERROR_BLOCKED, "trigger_refused",
    "a trigger or function on the table has failed: change it or drop it"};
static const struct diagnosis policy_fault = {
    "", ERROR_BLOCKED, "row_security", "give the role a policy that allows all rows of the table"};

/* libpq gives no SQLSTATE for a failed connection, so these are matched against its message. */
static const struct diagnosis connection_faults[] = {
    {"authentication failed", ERROR_BLOCKED, "login_refused",
     "check the user and password in the url"},
    {"no password supplied", ERROR_BLOCKED, "login_refused", "put the password in the url"},
    {"pg_hba.conf", ERROR_BLOCKED, "login_refused", "allow this host and user in pg_hba.conf"},
    {"not permitted to log in", ERROR_BLOCKED, "login_refused", "give the role LOGIN"},
    {"permission denied for", ERROR_BLOCKED, "login_refused",
     "grant the role CONNECT on the database"},
    {"certificate", ERROR_BLOCKED, "tls_refused", NULL}, /* its hint names the caller's setting */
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
    return error_hint(error, "%s", diagnosis->hint ?: "");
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
void pg_statement_error(const PGresult *result, struct error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const struct diagnosis *fault = statement_faults;

    state = state ? state : "";
    while (!text_starts_with(state, fault->pattern))
        fault++;
    if (is_from_function(result, state))
        fault = &trigger_fault;
    else if (text_equal(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION),
                        "ExecWithCheckOptions"))
        fault = &policy_fault;
    fail(fault, "Postgres", message ? message : PQresultErrorMessage(result), error);
}

bool pg_connect_error(const char *message, const char *ca_name, struct error *error)
{
    const struct diagnosis *fault = connection_faults;

    while (!strstr(message, fault->pattern))
        fault++;

    /* The message has a line for each address tried. Quote the line that matched. */
    const char *line = strstr(message, fault->pattern);

    while (line > message && line[-1] != '\n')
        line--;
    fail(fault, "cannot connect to Postgres", line, error);
    return !fault->hint && error_hint(error,
                                      "give the CA of the server's certificate as %s, and a host "
                                      "name that the certificate lists",
                                      ca_name);
}

void pg_lost_error(const char *reason, struct error *error)
{
    static const struct diagnosis lost = {"", ERROR_TRANSIENT, "connection_lost",
                                          "check the server, and any pooler or network in between"};

    fail(&lost, "lost the connection to Postgres", reason, error);
}
