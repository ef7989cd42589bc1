/* The bookkeeping tables: their layout, its version, and the upgrade from an earlier one. */
#include "sql/private.h"

#include "common/json.h"

#include <inttypes.h>
#include <sys/random.h>

enum { FORMAT_VERSION = 2 };

#define OWNER_COLUMNS "pipeline_id text NOT NULL, source_account_id text NOT NULL, "

static const struct {
    const char *name, *columns;
    const char *filling; /* optional: statements to run once it is made */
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
    {"_budgets", "bucket bigint PRIMARY KEY, free_at bigint NOT NULL", NULL},
    {"_marks",
     OWNER_COLUMNS
     "stream text, account_id text, id text, verdict text NOT NULL, "
     "stamp bigint NOT NULL, PRIMARY KEY (pipeline_id, source_account_id, stream, account_id, id)",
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
};

/* Text columns that format 1 lacked. */
static const struct {
    const char *table, *name;
} later_columns[] = {
    {"_runners", "store_id"},
    {"_pipelines", "filter_digest"},
    {"_pipelines", "account_with_rows"},
    {"_pipelines", "scrub_account"},
    {"_pipelines", "scrub_id"},
    {"_pipelines", "lost_fields"},
    {"_pipelines", "options_digest"},
};

static bool read_format(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     tables_shape(tables, "_destination")
                         ? "SELECT max(version), (SELECT min(id) FROM {schema}_destination) "
                           "FROM {schema}_format"
                         : "SELECT max(version) FROM {schema}_format",
                     NULL);
    int64_t version = sql_number(json_array_get(rows, 0), 0);

    tables->destination_id = xstrdup(sql_cell(json_array_get(rows, 0), 1));
    if (version <= FORMAT_VERSION)
        return rows;
    error_set(error, ERROR_BLOCKED, "format_too_new",
              "the destination's bookkeeping has format %" PRId64
              ", and this syncd knows only format %d",
              version, FORMAT_VERSION);
    return error_hint(error, "upgrade syncd");
}

bool tables_survey(struct tables *tables, const struct catalog *catalog, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < COUNT_OF(bookkeeping); i++)
        sql_list_add(&list, NULL, bookkeeping[i].name, 0, NULL);
    for (size_t i = 0; catalog && i < catalog->count; i++)
        sql_list_add(&list, NULL, sql_name(catalog->streams[i].name).text, 0, NULL);
    json_decref(tables->shape);
    tables->shape = json_object();
    free(tables->destination_id);
    tables->destination_id = NULL;
    return tables_describe(tables, &list, error) &&
           (!tables_shape(tables, "_format") || read_format(tables, error));
}

static void add_identity(const struct tables *tables, struct buffer *sql)
{
    uint64_t random[2];

    if (getrandom(random, sizeof random, 0) != sizeof random)
        abort();
    buffer_printf(sql,
                  "INSERT INTO %s_destination SELECT '%016" PRIx64 "%016" PRIx64
                  "' WHERE NOT EXISTS (SELECT 1 FROM %s_destination);\n",
                  tables->schema, random[0], random[1], tables->schema);
    buffer_printf(sql, "DELETE FROM %s_format; INSERT INTO %s_format VALUES (%d);\n",
                  tables->schema, tables->schema, FORMAT_VERSION);
}

void bookkeeping_plan(const struct tables *tables, struct buffer *sql)
{
    for (size_t i = 0; i < COUNT_OF(bookkeeping); i++) {
        if (tables_shape(tables, bookkeeping[i].name))
            continue;
        AUTO_FREE char *filling =
            tables_expand(tables, NULL, bookkeeping[i].filling ? bookkeeping[i].filling : "");
        buffer_printf(sql, "CREATE TABLE %s%s (%s);\n%s", tables->schema, bookkeeping[i].name,
                      bookkeeping[i].columns, filling);
    }
    for (size_t i = 0; i < COUNT_OF(later_columns); i++)
        if (!shape_has_column(tables_shape(tables, later_columns[i].table), later_columns[i].name))
            buffer_printf(sql, "ALTER TABLE %s%s ADD COLUMN %s text;\n", tables->schema,
                          later_columns[i].table, later_columns[i].name);
    if (!tables->destination_id)
        add_identity(tables, sql);
}
