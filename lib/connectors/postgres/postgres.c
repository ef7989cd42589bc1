/* The Postgres destination. It keeps no session state between transactions, so poolers work. */
#include "common/clock.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/postgres/binary.h"
#include "connectors/postgres/connection_cache.h"
#include "connectors/postgres/field_sql.h"
#include "connectors/postgres/schema.h"
#include "connectors/postgres/second_connection.h"
#include "connectors/postgres/upsert.h"
#include "connectors/postgres/view_dialect.h"
#include "pg/url.h"

#include <inttypes.h>
#include <string.h>

EMBED(postgres_spec, "lib/connectors/postgres/spec.json");

enum {
    OLDEST_SERVER = 120000, /* the first with JSON paths */
    SCHEMA_NAME_LIMIT = 63,
    SETUP_LOCK_SECONDS = 120,
    IDLE_SECONDS = 30,
    SHORT_STATEMENT_SECONDS = 45, /* so that a connection that hangs is replaced within a minute */
    STATEMENT_SECONDS = 10 * MINUTE,
    REWRITE_SECONDS = 6 * HOUR, /* for an explicit setup, or deleting a big table's rows */
};

static bool execute(struct sql_destination *db, const char *script, struct error *error)
{
    AUTO_RESULT PGresult *result = pg_run(connection_of(db), script, NULL, error);
    return result;
}

static const Oid text_types[SQL_VALUES] = {[0 ... SQL_VALUES - 1] = TEXT_OID};

static json_t *query(struct sql_destination *db, const char *sql,
                     const char *const values[SQL_VALUES], struct error *error)
{
    struct pg_values bound = {.count = SQL_VALUES, .types = text_types, .values = values};
    AUTO_RESULT PGresult *result = pg_run(connection_of(db), sql, &bound, error);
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

struct scan {
    sql_row_visitor *visit;
    void *context;
};

static bool visit_cells(void *context, const PGresult *row, struct error *error)
{
    const struct scan *scan = context;
    const char *cells[SQL_SCAN_COLUMNS] = {0};

    for (int i = 0; i < PQnfields(row) && i < SQL_SCAN_COLUMNS; i++)
        cells[i] = PQgetisnull(row, 0, i) ? NULL : PQgetvalue(row, 0, i);
    return scan->visit(scan->context, cells, error);
}

static bool scan(struct sql_destination *db, const char *sql, const char *const values[SQL_VALUES],
                 sql_row_visitor *visit, void *context, struct error *error)
{
    struct pg_values bound = {.count = SQL_VALUES, .types = text_types, .values = values};

    return pg_scan(connection_of(db), sql, &bound, visit_cells, &(struct scan){visit, context},
                   error);
}

/* A checkpoint may be acted on once this commits, so the commit must not be asynchronous. */
static bool begin(struct sql_destination *db, bool writing, struct error *error)
{
    double lease = db->request->lease;
    AUTO_FREE char *script = xasprintf(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; %s;"
        "SET LOCAL idle_in_transaction_session_timeout = '%ds'; "
        "SET LOCAL statement_timeout = '%ds';%s%s",
        db->usual_waits, lease > 0 && lease < IDLE_SECONDS ? (int)lease : IDLE_SECONDS,
        connection_of(db)->statement_seconds,
        postgres_of(db)->lz4 == LZ4_PRESENT ? "SET LOCAL default_toast_compression = lz4;" : "",
        writing ? "SELECT set_config('synchronous_commit', 'local', true) "
                  "WHERE current_setting('synchronous_commit') = 'off'"
                : "");
    return execute(db, script, error);
}

static struct postgres_config parse_config(const json_t *config)
{
    const char *url_key = json_text(config, "connection_string") ? "connection_string" : "url";

    return (struct postgres_config){
        .login.rds = json_object_get(config, "aws"),
        .login.settings = {.url = json_text(config, url_key),
                           .ca_pem = json_text(config, "ssl_ca_pem"),
                           .url_name = url_key,
                           .ca_name = "ssl_ca_pem"},
        .schema = json_text(config, "schema"),
        .keeps_deleted = text_equal(json_text(config, "on_delete"), "mark"),
    };
}

static void configure(struct sql_destination *db, const json_t *json)
{
    struct postgres_config *config = &postgres_of(db)->config;

    *config = parse_config(json);
    db->keeps_deleted = config->keeps_deleted;
    sql_use_schema(db, config->schema ?: DEFAULT_SCHEMA);
}

static bool lock_schema(struct sql_destination *db, struct error *error)
{
    AUTO_BUFFER struct buffer create = {0};
    AUTO_FREE char *long_waits = xasprintf("SET LOCAL lock_timeout = '%ds'", SETUP_LOCK_SECONDS);
    AUTO_FREE char *lock =
        xasprintf("%s; SELECT pg_advisory_xact_lock(%" PRIu64 "); %s",
                  db->has_borrowed ? db->usual_waits : long_waits,
                  text_hash(text_hash(0, "syncd setup"), db->schema_name) >> 1, db->usual_waits);

    if (!execute(db, lock, error))
        return false;
    /* IF NOT EXISTS alone would need CREATE on the database even when the schema is there. */
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error, "SELECT 1 FROM pg_namespace WHERE nspname = $1", db->schema_name, NULL);
    sql_add_create_schema(db, &create);
    return rows && (json_array_size(rows) || execute(db, create.data, error));
}

static bool open_connection(struct sql_destination *db, enum connection_purpose purpose,
                            struct error *error)
{
    const struct destination_request *request = db->request;
    const struct postgres_config *config = &postgres_of(db)->config;
    struct pg_connection *connection = connection_of(db);

    connection->statement_seconds = request->alter_tables || request->drop_data ? REWRITE_SECONDS
                                    : request->short_waits ? SHORT_STATEMENT_SECONDS
                                                           : STATEMENT_SECONDS;
    if (!connection->server && !connection_cache_open(connection, &config->login, error))
        return false;
    if (PQserverVersion(connection->server) >= OLDEST_SERVER)
        return config->schema || purpose == CONNECT_AGAIN || postgres_find_schema(db, error);
    error_set(error, ERROR_BLOCKED, "server_too_old", "this Postgres is too old");
    return error_hint(error, "use Postgres 12 or later");
}

static void close_connection(struct sql_destination *db)
{
    connection_cache_close(connection_of(db), &postgres_of(db)->config.login);
}

static char *address(struct sql_destination *db)
{
    return connection_address(&postgres_of(db)->config.login);
}

static void close_kept(void *connection)
{
    pg_close(connection);
    free(connection);
}

static struct kept_connection detach(struct sql_destination *db)
{
    struct pg_connection *connection = connection_of(db);

    if (!connection_is_reusable(connection))
        return (struct kept_connection){0};

    struct pg_connection *kept = xmalloc(sizeof *kept);

    *kept = *connection;
    connection->server = NULL;
    return (struct kept_connection){.connection = kept, .close = close_kept};
}

static void attach(struct sql_destination *db, void *connection)
{
    struct pg_connection *kept = connection;

    if (connection_is_reusable(kept)) {
        *connection_of(db) = *kept;
        kept->server = NULL;
    }
    close_kept(kept);
}

/*
 * Ends the session of an earlier run that froze in a transaction. The server's idle time-out would
 * do so later, but not if the run froze halfway through sending a statement.
 */
static bool evict_frozen_runner(struct sql_destination *db)
{
    struct error ignored;

    if (db->request->owner.joins)
        return false;
    db->epoch = db->request->owner.epoch;
    /* Only a transaction has time-outs, and what is locked may be all of `_runners`. */
    if (!execute(db, "BEGIN", &ignored))
        return false;
    execute(db, db->brief_waits, &ignored);

    AUTO_JSON json_t *rows = sql_query(
        db, NULL, &ignored,
        "SELECT pg_terminate_backend(a.pid) FROM {schema}_runners AS r "
        "JOIN pg_stat_activity AS a ON a.backend_xid = r.xmax WHERE a.wait_event_type = 'Client' "
        "AND a.application_name = current_setting('application_name') "
        "AND r.pipeline_id = {pipeline} AND r.source_account_id = {account} "
        "AND ({epoch} = 0 OR {epoch} >= r.epoch)",
        NULL);
    execute(db, "ROLLBACK", &ignored);
    return json_array_size(rows);
}

/* Indexing such a table holds its writers up for less time than one of their batches takes. */
#define SMALL_TABLE_BYTES "8388608"

/* An ALTER gives each column that it changes a new row in pg_attribute, and so a new xmin. */
#define COLUMNS_VERSION(table)                                                                     \
    "(SELECT sum(xmin::text::bigint)::text FROM pg_attribute WHERE attrelid = " table              \
    " AND attnum > 0)"

/* clang-format off */
/*
 * The catalogs are read directly: a name cache could be stale after waiting for the lock. Each run
 * asks this, so of the bookkeeping, whose names start with `_`, it reads only the columns.
 */
static const char DESCRIBE[] =
    "SELECT c.relname, d.* FROM {list}, LATERAL (SELECT oid, relname, relowner FROM pg_class "
    "WHERE relname = k.id::name AND (relkind IN ('r', 'p') OR relname = '_sync_status') "
    "AND relnamespace = (SELECT oid FROM pg_namespace "
    "WHERE nspname = (parse_ident(rtrim($2, '.')))[1]::name) OFFSET 0) AS c, "
    "LATERAL (SELECT 'columns', attname, CASE attgenerated WHEN '' THEN '' "
    "ELSE 'generated ' END || format_type(atttypid, -1) FROM pg_attribute "
    "WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped "
    "UNION ALL SELECT * FROM (SELECT 'indexed', (SELECT attname FROM pg_attribute "
    "WHERE attrelid = c.oid AND attnum = indkey[0]), NULL "
    "FROM pg_index WHERE indrelid = c.oid AND " IS_USABLE_INDEX " "
    "UNION ALL SELECT 'layout', NULL, " COLUMNS_VERSION("c.oid") " "
    "UNION ALL SELECT 'is_foreign', NULL, NULL WHERE NOT pg_has_role(c.relowner, 'USAGE') "
    "UNION ALL SELECT 'stays_generated', NULL, NULL "
    "WHERE current_setting('server_version_num')::int < 130000 "
    "UNION ALL SELECT 'check', NULL, conname::text COLLATE \"default\" FROM pg_constraint "
    "WHERE conrelid = c.oid AND conname = ('chk_' || c.relname || '__account_id')::name "
    "OFFSET 0) AS facts WHERE left(c.relname, 1) <> '_') AS d";

static const char LAYOUT[] =
    "(SELECT " COLUMNS_VERSION("y.typrelid") " || ' ' || coalesce((SELECT octet_length(fields) "
    "FROM %s_tables WHERE name = y.typname::text COLLATE \"default\"), 0) "
    "FROM pg_type AS y WHERE y.oid = pg_typeof(NULL::%s))";
/* clang-format on */

static const struct dialect dialect = {
    .handle_size = sizeof(struct postgres),
    .views = &postgres_views,
    .elements = "jsonb_array_elements($1::jsonb)",
    .listed_ids = "json_array_elements_text(l.ids::json)",
    .time = "to_timestamp(k.stamp)",
    .json = "CAST(k.note AS jsonb)",
    .stamp = "floor(least(greatest(date_part('epoch', t._updated_at), 0), 1e12))::bigint",
    .microseconds = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint",
    .unflushed = ", set_config('synchronous_commit', 'off', true)",
    .time_type = "timestamptz",
    .base_columns = "id text NOT NULL,\n  _account_id text NOT NULL,\n  _raw_data jsonb NOT NULL",
    .add_column = ",%.0s ADD COLUMN ",
    .describe = DESCRIBE,
    .layout = LAYOUT,
    .list_tables = "SELECT relname FROM pg_class AS c WHERE " IS_SYNCED_TABLE " AND relnamespace = "
                   "(SELECT oid FROM pg_namespace WHERE nspname = $1)",
    .list_engine_tables = postgres_engine_tables,
    .list_engine_changes = postgres_engine_changes,
    .list_dependents = postgres_dependents,
    .brief_waits = "SET LOCAL lock_timeout = '100ms'",
    /* Short, since readers queue behind an ALTER that waits. */
    .usual_waits = "SET LOCAL lock_timeout = '5s'",
    .lane_waits = "SET LOCAL lock_timeout = '5ms'",
    .check_at_once = "SET CONSTRAINTS ALL IMMEDIATE",
    .analyze = "ANALYZE (SKIP_LOCKED) {table}",
    .has_escape_strings = true,
    .json_type = "jsonb",
    .lock_counter = "LOCK TABLE {schema}_change_counter IN EXCLUSIVE MODE;\n",
    .notify = "SELECT pg_notify('syncd_changes', '')",
    .unlogged = "UNLOGGED ",
    .time_of = {"to_timestamp(", ")"},
    .seconds_of = {"CAST(floor(date_part('epoch', ", ")) AS bigint)"},
    .content_of = {"(", " - '_updated_at')"},
    .digest_of = {"hashtextextended(CAST(CAST(", " AS jsonb) - '_updated_at' AS text), 0)"},
    .stream_element = "(%s.streams -> p.stream ->> %d)",
    .json_patch = "jsonb_strip_nulls(%s || %s)",
    .make_storable = replace_bad_escapes,
    .configure = configure,
    .connect = open_connection,
    .disconnect = close_connection,
    .address = address,
    .detach = detach,
    .attach = attach,
    .evict_frozen_runner = evict_frozen_runner,
    .define_field = postgres_define_field,
    .field_types = postgres_field_types,
    .add_field_value = postgres_add_field_value,
    .list_custom_expressions = postgres_custom_expressions,
    .execute = execute,
    .query = query,
    .scan = scan,
    .long_read = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; "
                 "SET LOCAL statement_timeout = '24h'; "
                 "SET LOCAL idle_in_transaction_session_timeout = '10min'",
    .begin = begin,
    .lock_schema = lock_schema,
    .upsert = postgres_upsert,
    /* A concurrent build holds this mode of lock. The advisory one lets one run decide at a time.
     */
    .index_state =
        "SELECT CASE WHEN pg_relation_size($1::regclass) + coalesce((SELECT "
        "sum(pg_relation_size(relid)) FROM pg_partition_tree($1::regclass) WHERE level > 0), 0) "
        "> " SMALL_TABLE_BYTES " THEN 'yes' END, "
        "CASE WHEN pg_try_advisory_xact_lock(hashtextextended('syncd indexes ' || $1, 0)) THEN "
        "(SELECT max(CASE WHEN pid IN (SELECT pid FROM pg_locks WHERE NOT granted) "
        "THEN 'waiting' ELSE 'building' END) "
        "FROM pg_locks AS l JOIN pg_stat_activity AS a USING (pid) "
        "WHERE l.relation = $1::regclass AND l.mode = 'ShareUpdateExclusiveLock' "
        "AND a.datname = current_database() "
        "AND a.application_name = current_setting('application_name')) ELSE 'building' END",
    .start_beside = postgres_start_beside,
    .poll_beside = postgres_poll_beside,
    .leave_beside = postgres_leave_beside,
    .other_builds =
        "SELECT 1 WHERE CASE WHEN pg_try_advisory_xact_lock(hashtextextended('syncd builds', 0)) "
        "THEN EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() "
        "AND application_name = current_setting('application_name') AND state = 'active' "
        "AND query ~ '^(CREATE|DROP) INDEX CONCURRENTLY ') ELSE true END",
    .list_comments = "SELECT coalesce(attname, '') FROM pg_description LEFT JOIN pg_attribute "
                     "ON attrelid = objoid AND attnum = objsubid "
                     "WHERE objoid = to_regclass($1) AND classoid = 'pg_class'::regclass",
};

static bool check_grants(struct sql_destination *db, struct error *error)
{
    const char *schema = db->schema_name;
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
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

/* A URL is often the application's own, so the `schema` key wins over a schema that it names. */
static void postgres_tidy(json_t *config)
{
    static const char *const keys[] = {"url", "connection_string"};
    struct error later;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *typed = json_text(config, keys[i]);
        AUTO_FREE char *schema = NULL;
        AUTO_FREE char *url = typed ? pg_url_clean(typed, &schema, keys[i], &later) : NULL;

        if (url)
            json_object_set_new(config, keys[i], json_string(url));
        if (schema && !json_object_get(config, "schema"))
            json_object_set_new(config, "schema", json_lossy_string(schema));
    }
}

static bool postgres_validate(const json_t *config, struct error *error)
{
    struct postgres_config parsed = parse_config(config);
    const char *schema = parsed.schema ?: DEFAULT_SCHEMA;

    if (strlen(schema) > SCHEMA_NAME_LIMIT)
        return error_invalid(error, "schema", "must be at most %d bytes long", SCHEMA_NAME_LIMIT);
    if (text_starts_with(schema, "pg_"))
        return error_invalid(error, "schema",
                             "must not start with pg_, which Postgres keeps for itself");
    if (json_text(config, "url") &&
        !text_equal(json_text(config, "url"), parsed.login.settings.url))
        return error_invalid(error, "connection_string", "is another name for url; give only one");
    return sql_validate_views(config, error) && postgres_login_validate(&parsed.login, error);
}

static bool postgres_check(const struct connector *self, const json_t *config,
                           const struct sink *sink, struct error *error)
{
    struct destination_request request = {.self = self, .config = config, .sink = sink};

    return sql_with_connection(&request, check_grants, error);
}

const struct destination postgres_destination = {
    .connector = {"postgres", postgres_spec, postgres_validate, .check = postgres_check,
                  .tidy = postgres_tidy, .validates_parts = true},
    .database_keys = (const char *const[]){"url", "connection_string", "aws.host", "aws.port",
                                           "aws.database", NULL},
    .namespace_key = "schema",
    .batch_rows_key = "batch_size",
    SQL_DESTINATION(&dialect),
};
