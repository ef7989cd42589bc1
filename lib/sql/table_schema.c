/* Making, adopting and widening tables. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

/* What a set-up has to do. */
struct plan {
    struct buffer sql;  /* what the run needs */
    struct buffer made; /* a list of the streams whose tables that makes */
    json_t *wishes;     /* scripts that can wait for a later run if their table is locked */
};

bool tables_describe(struct tables *tables, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(tables, NULL, error, tables->dialect->describe,
                                          list->data, tables->schema, NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        json_t *shape = json_child(tables->shape, sql_cell(row, 0));
        if (sql_cell(row, 1))
            json_object_set_new(json_child(shape, "columns"), sql_cell(row, 1),
                                sql_cell(row, 2) ? json_string(sql_cell(row, 2)) : json_true());
        else
            json_object_set(shape, "check", json_array_get(row, 2));
    }
    return rows;
}

/* Appends each plain column that the stream needs and `shape` lacks, after `separator`. */
static void add_plain_columns(const struct tables *tables, const struct stream *stream,
                              const json_t *shape, const char *separator, struct buffer *sql)
{
    if (stream->has_parent && !shape_has_column(shape, "_parent_id"))
        buffer_printf(sql, "%s_parent_id text", separator);
    if (tables_keep_deleted(tables) && !shape_has_column(shape, "_deleted_at"))
        buffer_printf(sql, "%s_deleted_at %s", separator, tables->dialect->time_type);
    if (!shape_has_column(shape, "_synced_at"))
        buffer_printf(sql, "%s_synced_at %s", separator, tables->dialect->time_type);
}

/* Whether the nth field's name is, but for its case, that of `id`, a column or an earlier field. */
static bool is_taken_in_other_case(const struct stream *stream, size_t n, const json_t *shape)
{
    const char *name = stream->columns[n].name, *other;
    bool taken = strcasecmp(name, "id") == 0;
    json_t *unused;

    for (size_t i = 0; i < n; i++)
        taken |= strcasecmp(name, stream->columns[i].name) == 0;
    json_object_foreach (json_object_get(shape, "columns"), other, unused)
        taken |= strcasecmp(name, other) == 0;
    return taken;
}

static void add_fields(const struct tables *tables, const struct stream *stream,
                       const json_t *shape, const char *separator, struct buffer *sql)
{
    for (size_t i = 0; i < stream->column_count; i++) {
        if (shape_has_column(shape, stream->columns[i].name) ||
            (tables->dialect->ignores_case && is_taken_in_other_case(stream, i, shape)))
            continue;
        buffer_add_text(sql, separator);
        sql_add_name(sql, stream->columns[i].name);
        tables->dialect->define_field(sql, &stream->columns[i]);
    }
}

static void add_index(const struct tables *tables, const struct stream *stream, const char *purpose,
                      const char *columns, struct buffer *sql)
{
    AUTO_FREE char *table = tables_expand(tables, stream->name, "{table}");
    AUTO_FREE char *name = xasprintf("_%s_%s", stream->name, purpose);
    AUTO_BUFFER struct buffer index = {0};

    sql_add_name(&index, name);
    /* In a live database, a table that was renamed away may still have the index of this name. */
    if (tables->shape)
        buffer_printf(sql, "DROP INDEX IF EXISTS %s%s;\n", tables->schema, index.data);
    buffer_printf(sql, "CREATE INDEX %s ON %s (%s);\n", index.data, table, columns);
}

static void add_parent_index(const struct tables *tables, const struct stream *stream,
                             struct buffer *sql)
{
    add_index(tables, stream, "by_parent", "_parent_id, _account_id", sql);
}

static void add_create(const struct tables *tables, const struct stream *stream, struct buffer *sql)
{
    AUTO_FREE char *table = tables_expand(tables, stream->name, "{table}");

    buffer_printf(sql, "CREATE TABLE %s (\n  %s,\n  _updated_at %s NOT NULL", table,
                  tables->dialect->base_columns, tables->dialect->time_type);
    add_plain_columns(tables, stream, NULL, ",\n  ", sql);
    add_fields(tables, stream, NULL, ",\n  ", sql);
    buffer_add_text(sql, ",\n  PRIMARY KEY (id, _account_id)\n);\n");
    /* Without it, each account's re-list would read the rows of all accounts. */
    add_index(tables, stream, "by_account", "_account_id, id", sql);
    if (stream->has_parent)
        add_parent_index(tables, stream, sql);
}

void tables_add_create_schema(const struct tables *tables, struct buffer *sql)
{
    buffer_add_text(sql, "CREATE SCHEMA IF NOT EXISTS ");
    sql_add_quoted(sql, '"', tables->schema_name);
    buffer_add_text(sql, ";\n");
}

char *tables_schema(const struct destination_request *request)
{
    struct tables *tables = tables_new(request);
    struct buffer sql = {0};

    if (tables->schema_name)
        tables_add_create_schema(tables, &sql);
    for (size_t i = 0; i < request->catalog->count; i++)
        add_create(tables, &request->catalog->streams[i], &sql);
    tables_release(tables);
    return buffer_take(&sql);
}

/* Logical replication leaves generated columns out, so it cannot follow rows with such a key. */
static void plan_plain_key(const struct tables *tables, const struct stream *stream, bool report,
                           struct plan *plan)
{
    const char *remark =
        json_text(json_object_get(tables_shape(tables, stream->name), "columns"), "id");

    if (!remark)
        return;

    AUTO_FREE char *table = tables_expand(tables, stream->name, "{table}");

    if (text_equal(remark, "convertible"))
        json_array_append_new(plan->wishes,
                              json_sprintf("ALTER TABLE %s ALTER id DROP EXPRESSION IF EXISTS, "
                                           "ALTER _account_id DROP EXPRESSION IF EXISTS",
                                           table));
    else if (report)
        sink_log(tables->request->sink, LOG_WARN,
                 "table %s has a generated key, so logical replication misses its updates and "
                 "deletes; syncd converts it on Postgres 13 or later, if its role owns the table",
                 table);
}

/* Appends the statement that adds `columns`, each of which follows `separator`. */
static void add_alter(const char *table, const struct buffer *columns, const char *separator,
                      struct buffer *sql)
{
    if (columns->size)
        buffer_printf(sql, "ALTER TABLE %s ADD COLUMN %s;\n", table,
                      columns->data + strlen(separator));
}

/* Adding a generated column rewrites the table, so one with rows waits for `alter_tables`. */
static bool plan_fields(struct tables *tables, const struct stream *stream, bool report,
                        struct plan *plan, struct error *error)
{
    AUTO_FREE char *table = tables_expand(tables, stream->name, "{table}");
    AUTO_FREE char *separator = xasprintf(tables->dialect->add_column, table);
    AUTO_BUFFER struct buffer columns = {0};
    AUTO_BUFFER struct buffer sql = {0};

    add_fields(tables, stream, tables_shape(tables, stream->name), separator, &columns);
    add_alter(table, &columns, separator, tables->request->alter_tables ? &plan->sql : &sql);
    if (!sql.size)
        return true;

    AUTO_JSON json_t *asked = json_pack("{sn}", stream->name);
    AUTO_JSON json_t *found = tables_probe(tables, asked, "(SELECT 1 FROM {table} LIMIT 1)", error);
    const json_t *row = json_object_get(found, stream->name);

    if (row && !sql_cell(row, 1))
        json_array_append_new(plan->wishes, json_string(sql.data));
    else if (row && report)
        sink_log(tables->request->sink, LOG_WARN,
                 "table %s lacks columns for some fields, which are in _raw_data only; "
                 "an explicit setup adds them",
                 table);
    return found;
}

/* Plans what an existing table needs. */
static bool plan_changes(struct tables *tables, const struct stream *stream, bool report,
                         struct plan *plan, struct error *error)
{
    static const char *const required[] = {"_raw_data", "id", "_account_id", "_updated_at"};
    const json_t *shape = tables_shape(tables, stream->name);
    AUTO_FREE char *table = tables_expand(tables, stream->name, "{table}");
    AUTO_FREE char *separator = xasprintf(tables->dialect->add_column, table);
    AUTO_BUFFER struct buffer columns = {0};

    for (size_t i = 0; i < COUNT_OF(required); i++) {
        if (shape_has_column(shape, required[i]))
            continue;
        error_set(error, ERROR_BLOCKED, "foreign_table",
                  "table %s is not one of syncd's: it has no column %s", table, required[i]);
        return error_hint(error, "rename that table, or sync into another schema or file");
    }
    add_plain_columns(tables, stream, shape, separator, &columns);
    add_alter(table, &columns, separator, &plan->sql);
    if (stream->has_parent && !shape_has_column(shape, "_parent_id"))
        add_parent_index(tables, stream, &plan->sql);
    if (json_text(shape, "check")) {
        buffer_printf(&plan->sql, "ALTER TABLE %s DROP CONSTRAINT ", table);
        sql_add_quoted(&plan->sql, '"', json_text(shape, "check"));
        buffer_add_text(&plan->sql, ";\n");
    }
    plan_plain_key(tables, stream, report, plan);
    return plan_fields(tables, stream, report, plan, error);
}

static bool can_name_table(const struct tables *tables, size_t n, struct error *error)
{
    const struct stream *streams = tables->request->catalog->streams;
    const char *problem =
        *streams[n].name == '_' ? "names that start with _ are kept for bookkeeping" : NULL;

    for (size_t i = 0; tables->dialect->ignores_case && i < n; i++)
        if (strcasecmp(streams[i].name, streams[n].name) == 0)
            problem = "another stream has that name in another letter case";
    return !problem || error_invalid(error, "streams", "\"%s\" cannot be a table: %s",
                                     streams[n].name, problem);
}

static void plan_clear(struct plan *plan)
{
    buffer_free(&plan->sql);
    buffer_free(&plan->made);
    json_decref(plan->wishes);
    *plan = (struct plan){0};
}

static bool plan_setup(struct tables *tables, bool report, struct plan *plan, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;

    plan_clear(plan);
    plan->wishes = json_array();
    if (!tables_survey(tables, catalog, error))
        return false;
    bookkeeping_plan(tables, &plan->sql);
    for (size_t i = 0; i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];
        if (!can_name_table(tables, i, error))
            return false;
        if (!tables_shape(tables, stream->name)) {
            add_create(tables, stream, &plan->sql);
            sql_list_add(&plan->made, NULL, stream->name, 0, NULL);
        } else if (!plan_changes(tables, stream, report, plan, error)) {
            return false;
        }
    }
    return true;
}

static bool try_script(struct tables *tables, const char *script, struct error *error)
{
    return tables_try_begin(tables, error) &&
           tables_try_end(tables, tables->dialect->execute(tables, script, error), error);
}

bool tables_make(struct tables *tables, bool report, struct error *error)
{
    /* A runner that is loading the old table is stopped first, or it would checkpoint a gap. */
    static const char *const forget[] = {
        "UPDATE {schema}_runners AS r SET lost_table = p.stream FROM {schema}_pipelines AS p "
        "WHERE p.pipeline_id = r.pipeline_id AND p.account_id = r.source_account_id "
        "AND " LISTED_STREAM,
        "DELETE FROM {schema}_checkpoints WHERE " LISTED_KEY,
        "DELETE FROM {schema}_parked WHERE " LISTED_KEY,
        "UPDATE {schema}_pipelines SET account_with_rows = NULL "
        "WHERE account_with_rows IS NOT NULL AND " LISTED_STREAM,
        "DELETE FROM {schema}_tombstones WHERE " LISTED_STREAM,
        "DELETE FROM {schema}_child_sets WHERE " LISTED_STREAM,
        "DELETE FROM {schema}_marks WHERE " LISTED_STREAM,
    };
    const struct dialect *dialect = tables->dialect;
    __attribute__((cleanup(plan_clear))) struct plan plan = {0};
    bool ok = plan_setup(tables, report, &plan, error);

    if (!ok || (!plan.sql.size && !json_array_size(plan.wishes)))
        return ok;
    if (dialect->lock_schema)
        ok = dialect->lock_schema(tables, error) && plan_setup(tables, false, &plan, error);
    ok = ok && dialect->execute(tables, buffer_text(&plan.sql), error);
    for (size_t i = 0; ok && plan.made.size && i < COUNT_OF(forget); i++)
        ok = tables_run(tables, NULL, error, forget[i], plan.made.data);
    for (size_t i = 0; ok && i < json_array_size(plan.wishes); i++)
        ok = try_script(tables, json_string_value(json_array_get(plan.wishes, i)), error);
    return ok && tables_survey(tables, tables->request->catalog, error);
}
