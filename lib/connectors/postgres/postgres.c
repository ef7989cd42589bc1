/* The Postgres destination. Nothing that it uses outlives a transaction, so poolers work. */
#include "common/clock.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/postgres/connection_cache.h"
#include "connectors/postgres/schema.h"
#include "connectors/postgres/upsert.h"

#include <inttypes.h>
#include <string.h>

EMBED(postgres_spec, "lib/connectors/postgres/spec.json");

/* Short, since readers queue behind an ALTER that waits. */
#define USUAL_WAITS "SET LOCAL lock_timeout = '5s'"

enum {
    OLDEST_SERVER = 120000, /* the first with generated columns */
    SCHEMA_NAME_LIMIT = 63,
    SETUP_LOCK_SECONDS = 120,
    IDLE_SECONDS = 30,
    IMPATIENT_SECONDS = 45, /* so that a connection that hangs is replaced within a minute */
    STATEMENT_SECONDS = 10 * MINUTE,
    REWRITE_SECONDS = 6 * HOUR, /* for adding columns to a big table, or deleting its rows */
};

/* Each % stands for the field as jsonb, and each # for it as text. No cast in these can fail. */
static const struct {
    const char *type, *expression;
} field_kinds[] = {
    [COLUMN_TEXT] = {"text", "CASE jsonb_typeof(%) WHEN 'string' THEN # END"},
    [COLUMN_INTEGER] = {"bigint",
                        "jsonb_path_query_first(%, 'strict $ ? (@ >= -9223372036854775808 "
                        "&& @ <= 9223372036854775807 && @ == @.floor())')::bigint"},
    [COLUMN_NUMBER] = {"numeric", "CASE jsonb_typeof(%) WHEN 'number' THEN (%)::numeric END"},
    [COLUMN_BOOLEAN] = {"boolean", "CASE % WHEN 'true' THEN true WHEN 'false' THEN false END"},
    [COLUMN_JSON] = {"jsonb", "nullif(%, 'null')"},
    [COLUMN_REFERENCE] =
        {"text", "CASE jsonb_typeof(%) WHEN 'string' THEN # WHEN 'object' THEN % ->> 'id' END"},
};

static void define_field(struct buffer *sql, const struct column *column)
{
    AUTO_BUFFER struct buffer key = {0};

    /* The E form means the same whatever standard_conforming_strings is. */
    buffer_add_text(&key, strchr(column->name, '\\') ? "E'" : "'");
    for (const char *at = column->name; *at; at++) {
        if (*at == '\\' || *at == '\'')
            buffer_add_char(&key, *at);
        buffer_add_char(&key, *at);
    }
    buffer_printf(sql, " %s GENERATED ALWAYS AS (", field_kinds[column->type].type);
    for (const char *at = field_kinds[column->type].expression; *at; at++) {
        if (*at == '%' || *at == '#')
            buffer_printf(sql, "_raw_data %s %s'", *at == '%' ? "->" : "->>", key.data);
        else
            buffer_add_char(sql, *at);
    }
    buffer_add_text(sql, ") STORED");
}

static bool execute(struct tables *tables, const char *script, struct error *error)
{
    AUTO_RESULT PGresult *result = link_run(link_of(tables), script, NULL, error);
    return result;
}

static json_t *query(struct tables *tables, const char *sql, const char *const values[SQL_VALUES],
                     struct error *error)
{
    Oid types[SQL_VALUES];

    for (size_t i = 0; i < SQL_VALUES; i++)
        types[i] = TEXT_OID;
    struct link_values bound = {.count = SQL_VALUES, .types = types, .values = values};
    AUTO_RESULT PGresult *result = link_run(link_of(tables), sql, &bound, error);
    json_t *rows = result ? json_array() : NULL;
    for (int i = 0; i < PQntuples(result); i++) {
        json_t *row = json_array();
        for (int j = 0; j < PQnfields(result); j++)
            json_array_append_new(row, PQgetisnull(result, i, j)
                                           ? json_null()
                                           : json_string_nocheck(PQgetvalue(result, i, j)));
        json_array_append_new(rows, row);
    }
    return rows;
}

/* Setting the default, rather than each column's method, gives adopted tables lz4 too. */
static bool use_lz4(struct tables *tables, struct error *error)
{
    struct postgres *postgres = (struct postgres *)tables;

    if (postgres->lz4 == LZ4_UNKNOWN) {
        AUTO_JSON json_t *rows =
            tables_query(tables, NULL, error,
                         "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND "
                         "'lz4' = ANY (enumvals)",
                         NULL);
        if (!rows)
            return false;
        postgres->lz4 = json_array_size(rows) ? LZ4_PRESENT : LZ4_ABSENT;
    }
    return postgres->lz4 == LZ4_ABSENT ||
           execute(tables, "SET LOCAL default_toast_compression = lz4", error);
}

static bool upsert(struct tables *tables, const struct batch_stream *part, struct error *error)
{
    return use_lz4(tables, error) && postgres_upsert(tables, part, error);
}

/* A checkpoint may be acted on once this commits, so the commit must not be asynchronous. */
static bool begin(struct tables *tables, bool writing, struct error *error)
{
    double lease = tables->request->lease;
    AUTO_FREE char *script = xasprintf(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; " USUAL_WAITS ";"
        "SET LOCAL idle_in_transaction_session_timeout = '%ds'; "
        "SET LOCAL statement_timeout = '%ds';%s",
        lease > 0 && lease < IDLE_SECONDS ? (int)lease : IDLE_SECONDS, link_of(tables)->patience,
        writing ? "SELECT set_config('synchronous_commit', 'local', true) "
                  "WHERE current_setting('synchronous_commit') = 'off'"
                : "");
    return execute(tables, script, error);
}

static const char *schema_name(const json_t *config)
{
    return json_text_or(config, "schema", DEFAULT_SCHEMA);
}

static bool lock_schema(struct tables *tables, struct error *error)
{
    AUTO_BUFFER struct buffer create = {0};
    AUTO_FREE char *lock = xasprintf(
        "SET LOCAL lock_timeout = '%ds'; SELECT pg_advisory_xact_lock(%" PRIu64 "); " USUAL_WAITS,
        SETUP_LOCK_SECONDS, text_hash(text_hash(0, "syncd setup"), tables->schema_name) >> 1);

    if (!execute(tables, lock, error))
        return false;
    /* IF NOT EXISTS alone would need CREATE on the database even when the schema is there. */
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error, "SELECT 1 FROM pg_namespace WHERE nspname = $1",
                     tables->schema_name, NULL);
    tables_add_create_schema(tables, &create);
    return rows && (json_array_size(rows) || execute(tables, create.data, error));
}

static bool open_link(struct tables *tables, enum connection_purpose purpose, struct error *error)
{
    const struct destination_request *request = tables->request;
    struct link *link = link_of(tables);

    (void)purpose;
    link->patience = request->alter_tables || request->drop_data ? REWRITE_SECONDS
                     : request->short_waits                      ? IMPATIENT_SECONDS
                                                                 : STATEMENT_SECONDS;
    if (!spare_open(link, request->config, error))
        return false;
    if (PQserverVersion(link->connection) >= OLDEST_SERVER)
        return json_text(request->config, "schema") || postgres_find_schema(tables, error);
    error_set(error, ERROR_BLOCKED, "server_too_old", "this Postgres has no generated columns");
    return error_hint(error, "use Postgres 12 or later");
}

static void close_link(struct tables *tables)
{
    spare_close(link_of(tables), tables->request->config);
}

/*
 * Ends the session of an earlier runner that has stopped in mid-transaction. The server's idle
 * time-out would do so later, but not if it stopped halfway through sending a statement.
 */
static bool evict_frozen_runner(struct tables *tables)
{
    struct error ignored;

    tables->epoch = tables->request->owner.epoch;
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, &ignored,
        "SELECT pg_terminate_backend(a.pid) FROM {schema}_runners AS r "
        "JOIN pg_stat_activity AS a ON a.backend_xid = r.xmax WHERE a.wait_event_type = 'Client' "
        "AND a.application_name = current_setting('application_name') "
        "AND r.pipeline_id = {pipeline} AND r.source_account_id = {account} "
        "AND ({epoch} = 0 OR {epoch} >= r.epoch)",
        NULL);
    return json_array_size(rows);
}

static const struct dialect dialect = {
    .handle_size = sizeof(struct postgres),
    .elements = "jsonb_array_elements($1::jsonb)",
    .time = "to_timestamp(k.stamp)",
    .json = "CAST(k.note AS jsonb)",
    .stamp = "floor(least(greatest(date_part('epoch', t._updated_at), 0), 1e12))::bigint",
    .microseconds = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint",
    .unflushed = ", set_config('synchronous_commit', 'off', true)",
    .time_type = "timestamptz",
    .base_columns = "id text NOT NULL,\n  _account_id text NOT NULL,\n  _raw_data jsonb NOT NULL",
    .add_column = ",%.0s ADD COLUMN ",
    /* The catalogs are read directly: a name cache could be stale after waiting for the lock. */
    .describe =
        "SELECT c.relname, d.* FROM {list}, LATERAL (SELECT oid, relname, relowner FROM pg_class "
        "WHERE relname = k.id::name AND relkind IN ('r', 'p') AND relnamespace = "
        "(SELECT oid FROM pg_namespace WHERE "
        "nspname = (parse_ident(rtrim($2, '.')))[1]::name) OFFSET 0) AS c, "
        "LATERAL (SELECT attname, CASE WHEN attname <> 'id' OR attgenerated = '' THEN NULL "
        "WHEN current_setting('server_version_num')::int >= 130000 "
        "AND pg_has_role(c.relowner, 'USAGE') THEN 'convertible' "
        "ELSE 'generated' END::name FROM pg_attribute "
        "WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped "
        "UNION ALL SELECT NULL, conname FROM pg_constraint WHERE conrelid = c.oid "
        "AND conname = ('chk_' || c.relname || '__account_id')::name) AS d",
    .list_tables = "SELECT relname FROM pg_class AS c WHERE " IS_SYNCED_TABLE " AND relnamespace = "
                   "(SELECT oid FROM pg_namespace WHERE nspname = $1)",
    .brief_waits = "SET LOCAL lock_timeout = '100ms'",
    .usual_waits = USUAL_WAITS,
    .check_at_once = "SET CONSTRAINTS ALL IMMEDIATE",
    .schema_name = schema_name,
    .connect = open_link,
    .disconnect = close_link,
    .evict_frozen_runner = evict_frozen_runner,
    .define_field = define_field,
    .execute = execute,
    .query = query,
    .begin = begin,
    .lock_schema = lock_schema,
    .upsert = upsert,
};

static bool check_grants(struct tables *tables, struct error *error)
{
    const char *schema = tables->schema_name;
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "SELECT current_user, CASE WHEN n.oid IS NULL THEN "
        "CASE WHEN NOT has_database_privilege(current_database(), 'CREATE') "
        "THEN format('CREATE ON DATABASE %I', current_database()) END "
        "WHEN NOT has_schema_privilege(n.oid, 'USAGE') "
        "OR NOT (has_schema_privilege(n.oid, 'CREATE') "
        "OR EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = '_pipelines')) "
        "THEN format('USAGE, CREATE ON SCHEMA %I', $1) END || format(' TO %I', current_user), "
        "nullif(current_setting('transaction_read_only'), 'off') "
        "FROM (SELECT) AS one LEFT JOIN pg_namespace AS n ON n.nspname = $1",
        schema, NULL);
    const json_t *row = json_array_get(rows, 0);
    const char *grant = json_string_value(json_array_get(row, 1));

    if (json_is_string(json_array_get(row, 2))) {
        error_set(error, ERROR_BLOCKED, "read_only", "the database is read-only");
        return error_hint(error, READ_ONLY_HINT);
    }
    if (!grant)
        return rows;
    error_set(error, ERROR_BLOCKED, "permission_denied",
              "role \"%s\" lacks a privilege to write schema \"%s\"",
              json_string_value(json_array_get(row, 0)), schema);
    return error_hint(error, "run: GRANT %s", grant);
}

static bool postgres_validate(const json_t *config, struct error *error)
{
    const char *schema = schema_name(config);

    if (strlen(schema) > SCHEMA_NAME_LIMIT)
        return error_invalid(error, "schema", "must be at most %d bytes long", SCHEMA_NAME_LIMIT);
    if (text_starts_with(schema, "pg_"))
        return error_invalid(error, "schema",
                             "must not start with pg_, which Postgres keeps for itself");
    return link_validate(config, error);
}

static bool postgres_check(const struct connector *self, const json_t *config,
                           const struct sink *sink, struct error *error)
{
    struct destination_request request = {.self = self, .config = config, .sink = sink};

    return tables_visit(&request, check_grants, error);
}

const struct destination postgres_destination = {
    .connector = {"postgres", postgres_spec, postgres_validate, .check = postgres_check},
    .database_keys = (const char *const[]){"url", "connection_string", NULL},
    .namespace_key = "schema",
    TABLES_DESTINATION(&dialect),
};
