/* The bookkeeping tables: their layout, its version, and the upgrade from an earlier one. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <sys/random.h>

enum { FORMAT_VERSION = 2 };

#define OWNER_COLUMNS "pipeline_id text NOT NULL, source_account_id text NOT NULL, "

static const struct {
    const char *name, *columns;
    const char *filling; /* optional: statements to run after the table is created */
} bookkeeping[] = {
    {"_format", "version bigint PRIMARY KEY", NULL},
    {"_destination", "id text PRIMARY KEY", NULL},
    {"_runners",
     OWNER_COLUMNS "epoch bigint NOT NULL, checkpoint_number bigint NOT NULL DEFAULT 0, "
                   "pruned_at bigint NOT NULL DEFAULT 0, lost_table text, "
                   "PRIMARY KEY (pipeline_id, source_account_id)",
     NULL},
    {"_pipelines",
     "account_id text, stream text, " OWNER_COLUMNS "epoch bigint NOT NULL, "
     "checkpoint_number bigint NOT NULL, PRIMARY KEY (account_id, stream)",
     NULL},
    {"_copies",
     "account_id text, stream text, " OWNER_COLUMNS "mode text, "
     "PRIMARY KEY (account_id, stream)",
     "DROP INDEX IF EXISTS {schema}_copies_of_pipeline;\n"
     "CREATE INDEX _copies_of_pipeline ON {schema}_copies "
     "(pipeline_id, source_account_id, stream, account_id);\n"
     "INSERT INTO {schema}_copies "
     "SELECT account_id, stream, pipeline_id, source_account_id, NULL FROM {schema}_pipelines;\n"},
    {"_checkpoints",
     OWNER_COLUMNS "key text, state text NOT NULL, "
                   "PRIMARY KEY (pipeline_id, source_account_id, key)",
     NULL},
    {"_parked",
     OWNER_COLUMNS "label text, key text, state text NOT NULL, parked_at bigint NOT NULL, "
                   "PRIMARY KEY (pipeline_id, source_account_id, label, key)",
     NULL},
    {"_tombstones",
     "stream text, account_id text, id text, stamp bigint NOT NULL, "
     "PRIMARY KEY (stream, account_id, id)",
     NULL},
    {"_child_sets",
     "stream text, account_id text, parent_id text, stamp bigint NOT NULL, "
     "PRIMARY KEY (stream, account_id, parent_id)",
     NULL},
    {"_tables",
     "name text PRIMARY KEY, fields text NOT NULL, fill_account text, fill_id text, "
     "index_after bigint, is_new text, stream text",
     NULL},
    {"_months",
     "calendar text, month text NOT NULL, starts_at bigint NOT NULL, ends_at bigint, "
     "PRIMARY KEY (calendar, ends_at)",
     NULL},
    {"_budgets", "bucket bigint PRIMARY KEY, free_at bigint NOT NULL", NULL},
    {"_marks",
     OWNER_COLUMNS
     "stream text, account_id text, id text, verdict text NOT NULL, "
     "stamp bigint NOT NULL, PRIMARY KEY (pipeline_id, source_account_id, stream, account_id, id)",
     NULL},
    {"_listed",
     OWNER_COLUMNS "stream text, account_id text, walk bigint, kind text, digest text, "
                   "ids text NOT NULL, PRIMARY KEY "
                   "(pipeline_id, source_account_id, stream, account_id, walk, kind, digest)",
     NULL},
    {"_owed",
     OWNER_COLUMNS
     "stream text, account_id text, id text, kind text, stamp bigint NOT NULL, long_id text, "
     "parent_id text, data text, through bigint NOT NULL, "
     "since bigint NOT NULL, tried_ms bigint NOT NULL, cause text NOT NULL, "
     "PRIMARY KEY (pipeline_id, source_account_id, stream, account_id, id, kind)",
     "DROP INDEX IF EXISTS {schema}_owed_by_try;\n"
     "CREATE INDEX _owed_by_try ON {schema}_owed "
     "(pipeline_id, source_account_id, stream, tried_ms);\n"},
    {"_erased",
     "account_id text, id text, stage integer, pass bigint NOT NULL, erased_at {time_type}, "
     "PRIMARY KEY (account_id, id)",
     "DROP INDEX IF EXISTS {schema}_erased_pending;\n"
     "CREATE INDEX _erased_pending ON {schema}_erased (stage) WHERE stage IS NOT NULL;\n"},
    {"_changes",
     "seq bigint PRIMARY KEY, changed_at {time_type} NOT NULL, stream text NOT NULL, "
     "account_id text NOT NULL, id text NOT NULL, op text NOT NULL, data {json_type}, "
     "previous {json_type}",
     NULL},
    {"_exports", "name text PRIMARY KEY, seq bigint NOT NULL", NULL},
    {"_change_gaps", "stream text PRIMARY KEY, seq bigint NOT NULL", NULL},
    {"_account_gaps",
     "stream text, account_id text, seq bigint NOT NULL, PRIMARY KEY (stream, account_id)",
     "INSERT INTO {schema}_account_gaps SELECT stream, '', seq FROM {schema}_change_gaps;\n"},
    /* The key lets logical replication carry its updates. */
    {"_change_counter", "seq bigint NOT NULL, one integer PRIMARY KEY DEFAULT 1 CHECK (one = 1)",
     "INSERT INTO {schema}_change_counter (seq) "
     "SELECT coalesce(max(seq), 0) FROM (SELECT max(seq) AS seq FROM {schema}_changes "
     "UNION ALL SELECT max(seq) FROM {schema}_change_gaps) AS used;\n"},
    {"_change_drafts",
     "draft_key bigint, stream text, account_id text, id text, stamp bigint NOT NULL, "
     "previous {json_type}, PRIMARY KEY (draft_key, stream, account_id, id)",
     NULL},
    {"_account_status",
     OWNER_COLUMNS "account_id text, streams {json_type} NOT NULL, "
                   "PRIMARY KEY (pipeline_id, source_account_id, account_id)",
     "DROP INDEX IF EXISTS {schema}_account_status_by_id;\n"
     "CREATE INDEX _account_status_by_id ON {schema}_account_status (account_id);\n"},
};

/* Text columns that format 1 lacked. */
static const struct {
    const char *table, *name;
    const char *indexing; /* optional: statements to run after the column is added */
} later_columns[] = {
    {"_runners", "store_id", NULL},
    {"_pipelines", "filter_digest", NULL},
    {"_pipelines", "account_with_rows", NULL},
    {"_pipelines", "was_emptied", NULL},
    {"_runners", "has_erasures", NULL},
    {"_runners", "must_purge", NULL},
    {"_pipelines", "scrub_position", NULL},
    {"_copies", "scrub_position", NULL},
    {"_pipelines", "lost_fields", NULL},
    {"_pipelines", "options_digest", NULL},
    {"_pipelines", "has_history", NULL},
    {"_pipelines", "history_account", NULL},
    {"_pipelines", "history_id", NULL},
    {"_runners", "changes_retention", NULL},
    {"_pipelines", "shortfall", NULL},
    {"_pipelines", "calendar", NULL},
    {"_copies", "history_since", NULL},
    {"_checkpoints", "is_deferred",
     "DROP INDEX IF EXISTS {schema}_checkpoints_loaded;\n"
     "CREATE INDEX _checkpoints_loaded ON {schema}_checkpoints "
     "(pipeline_id, source_account_id, is_deferred) WHERE is_deferred IS NULL;\n"},
};

/* Also reads the records of the tables in `list`, which saves every run a round trip. */
static bool read_format(struct sql_destination *db, const struct buffer *list, struct error *error)
{
    AUTO_FREE char *pattern = xasprintf(
        "SELECT * FROM (SELECT max(version), %s FROM {schema}_format) AS f %s",
        sql_table_schema(db, "_destination") ? "(SELECT min(id) FROM {schema}_destination)"
                                             : "NULL",
        sql_table_schema(db, "_tables") ? "LEFT JOIN (SELECT " TABLE_RECORDS ") AS r ON true" : "");
    AUTO_JSON json_t *rows = sql_query(db, NULL, error, pattern, list->data, NULL);
    int64_t version = sql_number(json_array_get(rows, 0), 0);

    db->destination_id = xstrdup(sql_cell(json_array_get(rows, 0), 1));
    layout_keep_records(db, rows, 2);
    if (version <= FORMAT_VERSION)
        return rows;
    error_set(error, ERROR_BLOCKED, "format_too_new",
              "the destination's bookkeeping has format %" PRId64
              ", and this syncd knows only format %d",
              version, FORMAT_VERSION);
    return error_hint(error, "upgrade syncd");
}

bool sql_load_table_schemas(struct sql_destination *db, const struct catalog *catalog,
                            struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < COUNT_OF(bookkeeping); i++)
        sql_list_add(&list, NULL, bookkeeping[i].name, 0, NULL);
    sql_list_add(&list, NULL, "_sync_status", 0, NULL);
    sql_list_add(&list, NULL, "_managed_webhooks", 0, NULL); /* a Sync Engine's */
    for (size_t i = 0; catalog && i < catalog->count; i++) {
        sql_list_add(&list, NULL, sql_name(catalog->streams[i].name).text, 0, NULL);
        if (db->dialect->list_engine_tables && db->prefers_plural)
            sql_list_add(&list, NULL, plural_name(catalog->streams[i].name).text, 0, NULL);
        if (catalog->streams[i].has_history)
            sql_list_add(&list, NULL, sql_history_name(catalog->streams[i].name).text, 0, NULL);
    }
    if (catalog)
        views_list_tables(db, &list);
    json_decref(db->table_schemas);
    db->table_schemas = json_object();
    json_object_clear(db->table_names);
    free(db->destination_id);
    db->destination_id = NULL;
    return sql_describe(db, &list, error) &&
           (!sql_table_schema(db, "_format") || read_format(db, &list, error)) &&
           (!catalog || table_names_resolve(db, catalog, error));
}

static void add_identity(const struct sql_destination *db, struct buffer *sql)
{
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        abort();
    buffer_printf(sql,
                  "INSERT INTO %s_destination SELECT '%016" PRIx64 "%016" PRIx64
                  "' WHERE NOT EXISTS (SELECT 1 FROM %s_destination);\n",
                  db->schema, random[0], random[1], db->schema);
    buffer_printf(sql, "DELETE FROM %s_format; INSERT INTO %s_format VALUES (%d);\n", db->schema,
                  db->schema, FORMAT_VERSION);
}

void bookkeeping_plan(const struct sql_destination *db, struct buffer *sql)
{
    for (size_t i = 0; i < COUNT_OF(bookkeeping); i++) {
        if (sql_table_schema(db, bookkeeping[i].name))
            continue;
        AUTO_FREE char *filling =
            sql_expand(db, NULL, bookkeeping[i].filling ? bookkeeping[i].filling : "");
        AUTO_FREE char *columns = sql_expand(db, NULL, bookkeeping[i].columns);
        bool is_scratch = text_equal(bookkeeping[i].name, "_change_drafts");
        buffer_printf(sql, "CREATE %sTABLE %s%s (%s);\n%s",
                      is_scratch ? db->dialect->unlogged ?: "" : "", db->schema,
                      bookkeeping[i].name, columns, filling);
    }
    for (size_t i = 0; i < COUNT_OF(later_columns); i++) {
        if (table_has_column(sql_table_schema(db, later_columns[i].table), later_columns[i].name))
            continue;
        AUTO_FREE char *indexing = sql_expand(db, NULL, later_columns[i].indexing ?: "");
        buffer_printf(sql, "ALTER TABLE %s%s ADD COLUMN %s text;\n%s", db->schema,
                      later_columns[i].table, later_columns[i].name, indexing);
    }
    /* Old releases of Stripe's Sync Engine have left a table of this name. */
    if (!sql_table_schema(db, "_sync_status"))
        status_add_view(db, sql);
    if (!db->destination_id)
        add_identity(db, sql);
}

bool bookkeeping_upgrade(struct sql_destination *db, struct error *error)
{
    const struct dialect *dialect = db->dialect;
    AUTO_BUFFER struct buffer sql = {0};

    bookkeeping_plan(db, &sql);
    if (!sql.size)
        return true;
    if (dialect->lock_schema &&
        !(dialect->lock_schema(db, error) && sql_load_table_schemas(db, NULL, error)))
        return false;
    buffer_truncate(&sql, 0);
    bookkeeping_plan(db, &sql);
    return sql_execute(db, buffer_text(&sql), error) && sql_load_table_schemas(db, NULL, error);
}
