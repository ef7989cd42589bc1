/* The SQLite destination. Pipelines may share a file, and others may read it meanwhile. */
#include "common/clock.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/sqlite/purge.h"
#include "connectors/sqlite/view_dialect.h"
#include "engine/digest.h"
#include "sql/sql.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

EMBED(sqlite_spec, "lib/connectors/sqlite/spec.json");

enum {
    BUSY_SECONDS = 30,
    BUSY_PAUSE_MS = 2,
    /* The write-ahead log grows while a reader lasts. SQLite cuts it to this once it is reused. */
    LOG_BYTES_KEPT = 8 << 20,
};

#define AUTO_STATEMENT __attribute__((cleanup(finalize)))

struct sqlite {
    struct sql_destination db;
    const char *path; /* borrowed from the config */
    sqlite3 *database;
};

static const struct fault {
    int result;
    enum error_kind kind;
    const char *code, *hint;
} faults[] = {
    {SQLITE_NOTADB, ERROR_BLOCKED, "not_a_database",
     "give the path of a SQLite file, or a path that does not exist yet"},
    {SQLITE_CORRUPT, ERROR_BLOCKED, "damaged",
     "restore the file, or remove it to load everything again"},
    {SQLITE_READONLY, ERROR_BLOCKED, "permission_denied",
     "let syncd write the file and its folder, and see that their disk is not mounted read-only"},
    {SQLITE_CONSTRAINT, ERROR_BLOCKED, "constraint",
     "drop that constraint: syncd stores whatever the source has"},
    {SQLITE_CONSTRAINT_TRIGGER, ERROR_BLOCKED, "trigger_refused",
     "change or drop that trigger: syncd stores whatever the source has"},
    {SQLITE_TOOBIG, ERROR_BLOCKED, "too_large", "leave the large field out with exclude_fields"},
    {SQLITE_BUSY, ERROR_TRANSIENT, "lock_timeout",
     "another program keeps a write transaction open"},
    {SQLITE_FULL, ERROR_TRANSIENT, "disk_full", "free some space on its disk"},
    {SQLITE_IOERR, ERROR_TRANSIENT, "disk_failed", "see whether its disk is full or failing"},
    {SQLITE_OK, ERROR_TRANSIENT, "sqlite_failed", ""},
};

/*
 * Each @ stands for the document and the field's path, and each # for those of its id. These use
 * nothing newer than SQLite 3.31, since every reader of the file has to parse them.
 */
static const struct {
    const char *type, *expression;
} field_kinds[] = {
    [COLUMN_TEXT] = {"TEXT", "CASE json_type(@) WHEN 'text' THEN json_extract(@) END"},
    [COLUMN_INTEGER] =
        {"INTEGER", "CASE WHEN json_type(@) IN ('integer', 'real') AND "
                    "json_extract(@) = CAST(json_extract(@) AS INTEGER) THEN json_extract(@) END"},
    [COLUMN_NUMBER] = {"NUMERIC",
                       "CASE WHEN json_type(@) IN ('integer', 'real') THEN json_extract(@) END"},
    [COLUMN_BOOLEAN] = {"BOOLEAN", "CASE json_type(@) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"},
    [COLUMN_JSON] = {"TEXT",
                     "CASE json_type(@) WHEN 'true' THEN 'true' WHEN 'false' THEN 'false' "
                     "WHEN 'text' THEN json_quote(json_extract(@)) ELSE json_extract(@) END"},
    [COLUMN_REFERENCE] = {"TEXT", "CASE json_type(@) WHEN 'text' THEN json_extract(@) WHEN "
                                  "'object' THEN json_extract(#) END"},
};

static void define_field(struct buffer *sql, const struct column *column)
{
    /* A JSON path cannot express these characters. */
    const char *expression =
        strpbrk(column->name, "\"\\") ? "NULL" : field_kinds[column->type].expression;

    buffer_printf(sql, " %s AS (", field_kinds[column->type].type);
    for (const char *at = expression; *at; at++) {
        if (*at != '@' && *at != '#') {
            buffer_add_char(sql, *at);
            continue;
        }
        AUTO_FREE char *path = xasprintf("$.\"%s\"%s", column->name, *at == '#' ? ".id" : "");
        buffer_add_text(sql, "_raw_data, ");
        sql_add_quoted(sql, '\'', path);
    }
    buffer_add_text(sql, ") VIRTUAL");
}

static sqlite3 *database_of(const struct sql_destination *db)
{
    return ((const struct sqlite *)db)->database;
}

static const char *path_of(const struct sql_destination *db)
{
    return ((const struct sqlite *)db)->path;
}

static void configure(struct sql_destination *db, const json_t *config)
{
    ((struct sqlite *)db)->path = json_text_or(config, "path", "");
    db->keeps_deleted = text_equal(json_text(config, "on_delete"), "mark");
}

/* When a trigger's table is missing, SQLite puts "main." before the name. */
static bool is_missing_own_table(const struct sql_destination *db)
{
    const char *message = sqlite3_errmsg(database_of(db));

    return text_starts_with(message, "no such table: ") && !strstr(message, ": main.");
}

static bool fail(const struct sql_destination *db, struct error *error)
{
    const struct fault *fault = faults;
    int result = sqlite3_errcode(database_of(db));
    int cause = sqlite3_system_errno(database_of(db));

    /* A quota, and a full disk under the journal's index, come as I/O errors. */
    if (result == SQLITE_IOERR && (cause == ENOSPC || cause == EDQUOT || cause == EFBIG))
        result = SQLITE_FULL;
    if (sqlite3_extended_errcode(database_of(db)) == SQLITE_CONSTRAINT_TRIGGER)
        result = SQLITE_CONSTRAINT_TRIGGER;
    /* SQLite has no code of its own for this. */
    if (result == SQLITE_ERROR && is_missing_own_table(db))
        return error_set(error, ERROR_TRANSIENT, "table_dropped", "%s: %s", path_of(db),
                         sqlite3_errmsg(database_of(db)));
    while (fault->result != SQLITE_OK && fault->result != result)
        fault++;
    error_set(error, fault->kind, fault->code, "%s: %s", path_of(db),
              sqlite3_errmsg(database_of(db)));
    return error_hint(error, "%s", fault->hint);
}

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static bool execute(struct sql_destination *db, const char *script, struct error *error)
{
    return sqlite3_exec(database_of(db), script, NULL, NULL, NULL) == SQLITE_OK || fail(db, error);
}

static bool prepare(struct sql_destination *db, const char *sql, sqlite3_stmt **statement,
                    struct error *error)
{
    return sqlite3_prepare_v2(database_of(db), sql, -1, statement, NULL) == SQLITE_OK ||
           fail(db, error);
}

static void bind_values(sqlite3_stmt *statement, const char *const values[SQL_VALUES])
{
    /* To SQLite, $1 is a name and not a position. */
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_text(statement, i, values[sqlite3_bind_parameter_name(statement, i)[1] - '1'],
                          -1, SQLITE_STATIC);
}

static json_t *query(struct sql_destination *db, const char *sql,
                     const char *const values[SQL_VALUES], struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    AUTO_JSON json_t *rows = json_array();
    int result;

    if (!prepare(db, sql, &statement, error))
        return NULL;
    bind_values(statement, values);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *row = json_array();
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            const char *text = (const char *)sqlite3_column_text(statement, i);
            json_array_append_new(row, text ? json_string_nocheck(text) : json_null());
        }
        json_array_append_new(rows, row);
    }
    return result == SQLITE_DONE || fail(db, error) ? json_incref(rows) : NULL;
}

static bool scan(struct sql_destination *db, const char *sql, const char *const values[SQL_VALUES],
                 sql_row_visitor *visit, void *context, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    const char *cells[SQL_SCAN_COLUMNS] = {0};
    int result;

    if (!prepare(db, sql, &statement, error))
        return false;
    bind_values(statement, values);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(statement) && i < SQL_SCAN_COLUMNS; i++)
            cells[i] = (const char *)sqlite3_column_text(statement, i);
        if (!visit(context, cells, error))
            return false;
    }
    return result == SQLITE_DONE || fail(db, error);
}

static bool has_moved(sqlite3 *database)
{
    int moved = 0;

    sqlite3_file_control(database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

static bool fail_as_moved(const struct sql_destination *db, struct error *error)
{
    return error_set(error, ERROR_TRANSIENT, "table_dropped", "%s was moved or removed",
                     path_of(db));
}

static bool begin(struct sql_destination *db, bool writing, struct error *error)
{
    /* Writes to a file that has been removed would succeed, and be lost. */
    if (has_moved(database_of(db)))
        return fail_as_moved(db, error);
    return execute(db, writing ? "BEGIN IMMEDIATE" : "BEGIN", error);
}

static char *upsert_statement(const struct sql_destination *db, const struct stream *stream)
{
    bool child = stream->has_parent;
    AUTO_FREE char *pattern = xasprintf(
        "INSERT INTO {table} AS t (id, _account_id, _raw_data, _updated_at, _synced_at%s) "
        "SELECT ?3, ?2, ?5, datetime(?4, 'unixepoch'), CURRENT_TIMESTAMP%s WHERE NOT EXISTS "
        "(SELECT 1 FROM _tombstones WHERE (stream, account_id, id) = (?1, ?2, ?3) "
        "AND stamp <= {ceiling} AND stamp >= ?4) "
        "%s"
        "ON CONFLICT (id, _account_id) DO UPDATE SET _raw_data = excluded._raw_data, "
        "_updated_at = excluded._updated_at, _synced_at = excluded._synced_at{revive}%s "
        "WHERE {trusted_stamp} < ?4 OR ({trusted_stamp} = ?4 "
        "AND (NOT {live} OR t._raw_data <> excluded._raw_data%s))",
        child ? ", _parent_id" : "", child ? ", ?6" : "",
        child ? "AND NOT EXISTS (SELECT 1 FROM _child_sets "
                "WHERE (stream, account_id, parent_id) = (?1, ?2, ?6) "
                "AND stamp <= {ceiling} AND stamp > ?4) "
              : "",
        child ? ", _parent_id = coalesce(?6, t._parent_id)" : "",
        child ? " OR t._parent_id IS NOT coalesce(?6, t._parent_id)" : "");
    return sql_expand(db, stream->name, pattern);
}

/* Binds the parameters that the statement has, and runs it. */
static bool run_for(sqlite3_stmt *statement, const struct stream *stream,
                    const struct record *record)
{
    sqlite3_reset(statement);
    sqlite3_bind_text(statement, 1, stream->name, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, record->account_id, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 3, record->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 4, record->stamp);
    sqlite3_bind_text(statement, 5, record->data, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 6, record->parent_id, -1, SQLITE_STATIC);
    return sqlite3_step(statement) == SQLITE_DONE;
}

static bool upsert(struct sql_destination *db, const struct batch_stream *part, struct error *error)
{
    AUTO_FREE char *sql = upsert_statement(db, part->stream);
    AUTO_STATEMENT sqlite3_stmt *store = NULL;
    AUTO_STATEMENT sqlite3_stmt *drop_tombstone = NULL;

    if (!prepare(db, sql, &store, error) ||
        !prepare(db, "DELETE FROM _tombstones WHERE (stream, account_id, id) = (?1, ?2, ?3)",
                 &drop_tombstone, error))
        return false;
    for (size_t i = 0; i < part->record_count; i++)
        if (!run_for(store, part->stream, part->records[i]) ||
            (sqlite3_changes(database_of(db)) &&
             !run_for(drop_tombstone, part->stream, part->records[i])))
            return fail(db, error);
    return true;
}

/* Whether the file could be made or written. WAL needs the folder too. */
static bool check_path(const char *path, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_FREE char *folder = xasprintf("%s/", dirname(copy));
    struct stat status;

    if (access(folder, W_OK | X_OK) != 0) {
        error_set(error, ERROR_BLOCKED, "bad_path", "cannot write in folder %s: %s", folder,
                  strerror(errno));
        return error_hint(error, "make the folder and let syncd write in it, or change the path");
    }
    if (stat(path, &status) != 0 ? errno == ENOENT
                                 : S_ISREG(status.st_mode) && access(path, R_OK | W_OK) == 0)
        return true;
    error_set(error, ERROR_BLOCKED, "bad_path", "%s is not a file that syncd can read and write",
              path);
    return error_hint(error, "change its owner or mode, or change the path");
}

/* SQLite's own handler backs off to 100 ms, and then starves beside a busy pipeline. */
static int wait_for_lock(void *context, int attempts)
{
    (void)context;
    sqlite3_sleep(BUSY_PAUSE_MS);
    return attempts < BUSY_SECONDS * 1000 / BUSY_PAUSE_MS;
}

static bool is_absent(const struct sql_destination *db)
{
    return access(path_of(db), F_OK) != 0 && errno == ENOENT;
}

static bool make_file(const struct sql_destination *db, struct error *error)
{
    if (!check_path(path_of(db), error))
        return false;
    /* Open only a missing file: closing a descriptor drops all this process's locks on it. */
    if (!is_absent(db))
        return true;

    int file = open(path_of(db), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (file < 0)
        return error_set(error, ERROR_TRANSIENT, "bad_path", "cannot make %s: %m", path_of(db));
    close(file);
    return true;
}

/* When two processes switch a new file at once, one fails without calling the busy handler. */
static bool switch_to_wal(struct sql_destination *db, struct error *error)
{
    double deadline = clock_monotonic() + BUSY_SECONDS;

    while (!execute(db, "PRAGMA journal_mode = WAL", error)) {
        if (sqlite3_errcode(database_of(db)) != SQLITE_BUSY || clock_monotonic() > deadline)
            return false;
        sqlite3_sleep(BUSY_PAUSE_MS);
    }
    return true;
}

/* Stored text keeps the source's order of keys, so equal objects may differ as text. */
static void digest_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *text = (const char *)sqlite3_value_text(values[0]);

    (void)count;
    if (text)
        sqlite3_result_int64(context, (int64_t)row_text_digest(text));
}

static bool open_database(struct sql_destination *db, enum connection_purpose purpose,
                          struct error *error)
{
    /* No other thread may open the file before make_file has closed it. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    /* The "./" makes SQLite take ":memory:" and "file:..." as plain file names. */
    AUTO_FREE char *path = xasprintf("%s%s", *path_of(db) == '/' ? "" : "./", path_of(db));

    if (purpose == CONNECT_AGAIN && is_absent(db))
        return fail_as_moved(db, error);
    pthread_mutex_lock(&lock);

    bool opened = (purpose != CONNECT_TO_WRITE || make_file(db, error)) &&
                  (sqlite3_open_v2(path, &((struct sqlite *)db)->database, SQLITE_OPEN_READWRITE,
                                   NULL) == SQLITE_OK ||
                   fail(db, error));

    pthread_mutex_unlock(&lock);
    if (!opened)
        return false;

    /* The last statement reads the file, and so shows whether it is a database. */
    AUTO_FREE char *script =
        xasprintf("PRAGMA journal_size_limit = %d; PRAGMA synchronous = %s; "
                  "PRAGMA secure_delete = ON; PRAGMA schema_version",
                  LOG_BYTES_KEPT, purpose == CONNECT_TO_RESERVE ? "NORMAL" : "FULL");

    sqlite3_busy_handler(database_of(db), wait_for_lock, NULL);
    sqlite3_create_function(database_of(db), "syncd_digest", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                            NULL, digest_row, NULL, NULL);
    return execute(db, script, error);
}

static bool open_file(struct sql_destination *db, enum connection_purpose purpose,
                      struct error *error)
{
    return (database_of(db) || open_database(db, purpose, error)) &&
           (purpose != CONNECT_TO_WRITE || switch_to_wal(db, error));
}

static void close_file(struct sql_destination *db)
{
    sqlite3_close(database_of(db));
    ((struct sqlite *)db)->database = NULL;
}

static bool purge(struct sql_destination *db, double seconds, struct error *error)
{
    bool ok = sqlite_purge(database_of(db), seconds) || fail(db, error);

    sqlite3_busy_handler(database_of(db), wait_for_lock, NULL);
    if (ok)
        return true;
    if (is_table_lock(error))
        error_hint(error, "end the other programs' long reads and writes");
    if (text_equal(error->code, "disk_full"))
        error_hint(error, "VACUUM needs as much free space as the file takes, both on its disk and "
                          "in SQLITE_TMPDIR, which is /var/tmp by default");
    return error_prefix(error, "the removed data is still in the write-ahead log or the file");
}

static char *address(struct sql_destination *db)
{
    return xstrdup(path_of(db));
}

static void close_kept(void *database)
{
    sqlite3_close(database);
}

static struct kept_connection detach(struct sql_destination *db)
{
    sqlite3 *database = database_of(db);

    if (!sqlite3_get_autocommit(database))
        return (struct kept_connection){0};
    ((struct sqlite *)db)->database = NULL;
    return (struct kept_connection){.connection = database, .close = close_kept};
}

static void attach(struct sql_destination *db, void *database)
{
    if (has_moved(database))
        close_kept(database);
    else
        ((struct sqlite *)db)->database = database;
}

static const struct dialect dialect = {
    .handle_size = sizeof(struct sqlite),
    .views = &sqlite_views,
    .ignores_case = true,
    .elements = "json_each($1)",
    .listed_ids = "json_each(l.ids)",
    .time = "datetime(k.stamp, 'unixepoch')",
    .json = "k.note",
    .stamp = "unixepoch(t._updated_at)",
    .microseconds = "CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)",
    .time_type = "TEXT",
    .base_columns = "id TEXT NOT NULL,\n  _account_id TEXT NOT NULL,\n  _raw_data TEXT NOT NULL",
    .add_column = ";\nALTER TABLE %s ADD COLUMN ",
    /* Asking for a view's columns fails if a table under it was dropped. */
    .describe =
        "SELECT k.id, 'columns', c.name, NULL FROM {list}, "
        "pragma_table_xinfo(nullif(k.id, '_sync_status')) AS c "
        "UNION ALL SELECT k.id, 'exists', NULL, NULL FROM {list} WHERE k.id = '_sync_status' "
        "AND k.id IN (SELECT name FROM sqlite_schema) "
        "UNION ALL SELECT k.id, 'indexed', c.name, NULL FROM {list}, pragma_index_list(k.id) AS i, "
        "pragma_index_info(i.name) AS c WHERE NOT i.partial AND c.seqno = 0 AND c.name IS NOT NULL",
    .list_tables = "SELECT name FROM sqlite_schema AS s WHERE type = 'table' AND rootpage > 0 AND "
                   "(SELECT count(*) FROM pragma_table_xinfo(s.name) "
                   "WHERE name IN ('id', '_account_id', '_raw_data')) = 3",
    .json_type = "TEXT",
    .time_of = {"datetime(", ", 'unixepoch')"},
    .seconds_of = {"unixepoch(", ")"},
    .content_of = {"syncd_digest(", ")"},
    .digest_of = {"syncd_digest(", ")"},
    .stream_element = "json_extract(%s.streams, '$.\"' || p.stream || '\"[%d]')",
    .json_patch = "json_patch(%s, %s)",
    .configure = configure,
    .is_absent = is_absent,
    .connect = open_file,
    .disconnect = close_file,
    .address = address,
    .detach = detach,
    .attach = attach,
    .define_field = define_field,
    .execute = execute,
    .query = query,
    .scan = scan,
    .begin = begin,
    .purge = purge,
    .upsert = upsert,
    .index_state = "SELECT (SELECT 'yes' FROM {table} LIMIT 1 OFFSET 5000), NULL",
};

static bool sqlite_check(const struct connector *self, const json_t *config,
                         const struct sink *sink, struct error *error)
{
    struct destination_request request = {.self = self, .config = config, .sink = sink};

    return check_path(json_text_or(config, "path", ""), error) &&
           sql_with_connection(&request, NULL, error);
}

const struct destination sqlite_destination = {
    .connector = {"sqlite", sqlite_spec, sql_validate_views, .check = sqlite_check,
                  .validates_parts = true},
    .database_keys = (const char *const[]){"path", NULL},
    .batch_rows_key = "batch_size",
    SQL_DESTINATION(&dialect),
};
