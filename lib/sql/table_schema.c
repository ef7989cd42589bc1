/* Creating the streams' tables, adopting existing ones, and adding columns. */
#include "sql/adoption.h"
#include "sql/fields.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

/* The DDL that a setup has to run. */
struct plan {
    struct buffer sql;        /* the statements that the run cannot do without */
    struct buffer made;       /* a list of the streams whose tables `sql` creates */
    json_t *optional_scripts; /* by stream; these wait for a later run if it is locked */
};

/* Appends each plain column that the stream needs and its table lacks, after `separator`. */
static void add_plain_columns(const struct sql_destination *db, const struct stream *stream,
                              const json_t *table_schema, const char *separator, struct buffer *sql)
{
    if (stream->has_parent && !table_has_column(table_schema, "_parent_id"))
        buffer_printf(sql, "%s_parent_id text", separator);
    if (db->keeps_deleted && !table_has_column(table_schema, "_deleted_at"))
        buffer_printf(sql, "%s_deleted_at %s", separator, db->dialect->time_type);
    if (!table_has_column(table_schema, "_synced_at"))
        buffer_printf(sql, "%s_synced_at %s", separator, db->dialect->time_type);
}

static void add_parent_index(const struct sql_destination *db, const struct stream *stream,
                             struct buffer *sql)
{
    index_add_statements(db, stream->name, "parent", "_parent_id, _account_id", sql);
}

static void add_create(const struct sql_destination *db, const struct stream *stream,
                       struct buffer *sql)
{
    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");

    buffer_printf(sql, "CREATE TABLE %s (\n  %s,\n  _updated_at %s NOT NULL", table,
                  db->dialect->base_columns, db->dialect->time_type);
    add_plain_columns(db, stream, NULL, ",\n  ", sql);
    fields_add_missing(db, stream, NULL, ",\n  ", sql);
    buffer_add_text(sql, ",\n  PRIMARY KEY (id, _account_id)\n);\n");
    /* Without it, each account's re-list would read the rows of all accounts. */
    index_add_statements(db, stream->name, "account", "_account_id, id", sql);
    if (stream->has_parent)
        add_parent_index(db, stream, sql);
    comments_add(db, stream, NULL, sql);
}

void sql_add_create_schema(const struct sql_destination *db, struct buffer *sql)
{
    buffer_add_text(sql, "CREATE SCHEMA IF NOT EXISTS ");
    sql_add_quoted(sql, '"', db->schema_name);
    buffer_add_text(sql, ";\n");
}

char *sql_render_ddl(const struct destination_request *request)
{
    struct sql_destination *db = sql_new(request);
    struct buffer sql = {0};

    if (db->schema_name)
        sql_add_create_schema(db, &sql);
    for (size_t i = 0; i < request->catalog->count; i++) {
        add_create(db, &request->catalog->streams[i], &sql);
        if (request->catalog->streams[i].has_history)
            history_add_create(db, &request->catalog->streams[i], &sql);
    }
    views_add_ddl(db, &sql);
    sql_release(db);
    return buffer_take(&sql);
}

/* Appends the statement that adds `columns`, each of which follows `separator`. */
static void add_alter(const char *table, const struct buffer *columns, const char *separator,
                      struct buffer *sql)
{
    if (columns->size)
        buffer_printf(sql, "ALTER TABLE %s ADD COLUMN %s;\n", table,
                      columns->data + strlen(separator));
}

/* Only an explicit setup waits for a table that is in use, or fails for it. */
static bool plan_fields(struct sql_destination *db, const struct stream *stream, bool is_widened,
                        bool report, struct plan *plan, struct error *error)
{
    AUTO_BUFFER struct buffer sql = {0};

    if (!fields_plan(db, stream, stream->name, report, &sql, error))
        return false;
    if ((sql.size || is_widened) && !comments_add_missing(db, stream, &sql, error))
        return false;
    if (!sql.size)
        return true;
    if (db->request->alter_tables)
        buffer_add_text(&plan->sql, sql.data);
    else
        json_object_set_new(plan->optional_scripts, stream->name, json_string(sql.data));
    return true;
}

/* Plans what an existing table needs. */
static bool plan_changes(struct sql_destination *db, const struct stream *stream, bool report,
                         struct plan *plan, struct error *error)
{
    static const char *const required[] = {"_raw_data", "id", "_account_id", "_updated_at"};
    const json_t *table_schema = sql_table_schema(db, stream->name);
    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");
    AUTO_FREE char *separator = xasprintf(db->dialect->add_column, table);
    AUTO_BUFFER struct buffer columns = {0};

    for (size_t i = 0; i < COUNT_OF(required); i++) {
        if (table_has_column(table_schema, required[i]))
            continue;
        error_set(error, ERROR_BLOCKED, "foreign_table",
                  "table %s is not one of syncd's: it has no column %s", table, required[i]);
        return error_hint(error, "rename that table, or sync into another schema or file");
    }
    add_plain_columns(db, stream, table_schema, separator, &columns);
    add_alter(table, &columns, separator, &plan->sql);
    if (stream->has_parent && !table_has_column(table_schema, "_parent_id"))
        add_parent_index(db, stream, &plan->sql);
    if (json_text(table_schema, "check")) {
        buffer_printf(&plan->sql, "ALTER TABLE %s DROP CONSTRAINT ", table);
        sql_add_quoted(&plan->sql, '"', json_text(table_schema, "check"));
        buffer_add_text(&plan->sql, ";\n");
    }
    return plan_fields(db, stream, columns.size > 0, report, plan, error);
}

static bool can_name_table(const struct sql_destination *db, size_t n, struct error *error)
{
    const struct stream *streams = db->request->catalog->streams;
    const char *problem =
        *streams[n].name == '_' ? "names that start with _ are reserved for bookkeeping" : NULL;

    for (size_t i = 0; db->dialect->ignores_case && i < n; i++)
        if (strcasecmp(streams[i].name, streams[n].name) == 0)
            problem = "another stream has that name in another letter case";
    return !problem || error_invalid(error, "streams", "\"%s\" cannot be a table: %s",
                                     streams[n].name, problem);
}

static void plan_clear(struct plan *plan)
{
    buffer_free(&plan->sql);
    buffer_free(&plan->made);
    json_decref(plan->optional_scripts);
    *plan = (struct plan){0};
}

static bool plan_setup(struct sql_destination *db, bool report, struct plan *plan,
                       struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    const char *name;
    json_t *is_made_here;

    /* Another setup may have made what an earlier plan found missing. */
    json_object_foreach (db->lost, name, is_made_here)
        json_object_set_new(db->lost, name, json_false());
    plan_clear(plan);
    plan->optional_scripts = json_object();
    bookkeeping_plan(db, &plan->sql);
    for (size_t i = 0; i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];
        if (!can_name_table(db, i, error))
            return false;
        if (!sql_table_schema(db, stream->name)) {
            add_create(db, stream, &plan->sql);
            fields_record_new_table(db, stream, stream->name, &plan->sql);
            sql_list_add(&plan->made, NULL, stream->name, 0, NULL);
            json_object_set_new(db->lost, stream->name, json_true());
        } else if (!plan_changes(db, stream, report, plan, error)) {
            return false;
        }
    }
    return true;
}

static bool try_scripts(struct sql_destination *db, json_t *scripts, bool report,
                        struct error *error)
{
    const char *stream;
    json_t *script;

    json_object_foreach (scripts, stream, script) {
        if (!savepoint_begin(db, error))
            return false;

        bool done = sql_execute(db, json_string_value(script), error);

        if (!savepoint_end(db, done, error))
            return false;
        if (!done && report)
            sink_log(db->request->sink, LOG_WARN,
                     "the columns of stream \"%s\" will be changed by a later run: %s", stream,
                     error->message);
    }
    return true;
}

/* `list` has the streams whose tables are new to syncd. */
static bool forget_tables(struct sql_destination *db, const struct buffer *list,
                          struct error *error)
{
    /* A run that was loading the old table is stopped first, or its checkpoint would skip rows. */
    static const char *const forget[] = {
        "UPDATE {schema}_runners AS r SET lost_table = p.stream FROM {schema}_pipelines AS p "
        "WHERE p.pipeline_id = r.pipeline_id AND p.account_id = r.source_account_id "
        "AND " LISTED_STREAM,
        "DELETE FROM {schema}_checkpoints WHERE " LISTED_KEY,
        "DELETE FROM {schema}_parked WHERE " LISTED_KEY,
        "UPDATE {schema}_pipelines SET " NOTE_LOSS
        "WHERE account_with_rows IS NOT NULL AND " LISTED_STREAM,
        "DELETE FROM {schema}_tombstones WHERE " LISTED_STREAM,
        "DELETE FROM {schema}_child_sets WHERE " LISTED_STREAM,
        "DELETE FROM {schema}_marks WHERE " LISTED_STREAM,
        "DELETE FROM {schema}_listed WHERE " LISTED_STREAM,
    };

    return !list->size || sql_run_all(db, NULL, error, forget, COUNT_OF(forget), list->data);
}

static bool make_and_widen(struct sql_destination *db, bool report, bool *has_changed,
                           struct error *error)
{
    const struct dialect *dialect = db->dialect;
    __attribute__((cleanup(plan_clear))) struct plan plan = {0};
    bool ok = plan_setup(db, report, &plan, error);

    if (!ok || (!plan.sql.size && !json_object_size(plan.optional_scripts)))
        return ok;
    *has_changed = plan.sql.size;
    if (dialect->lock_schema)
        ok = dialect->lock_schema(db, error) &&
             sql_load_table_schemas(db, db->request->catalog, error) &&
             plan_setup(db, false, &plan, error);
    ok = ok && sql_execute(db, buffer_text(&plan.sql), error) &&
         forget_tables(db, &plan.made, error);
    ok = ok && try_scripts(db, plan.optional_scripts, report, error);
    return ok && sql_load_table_schemas(db, db->request->catalog, error);
}

/* A daemon's polls leave the search for an engine's tables to its setups, and to an upgrade. */
static bool adopt_tables(struct sql_destination *db, bool report, json_t *adopted, json_t *replaced,
                         struct error *error)
{
    db->prefers_plural = report || !db->request->owner.store_id;

    bool ok = sql_load_table_schemas(db, db->request->catalog, error);

    if (ok && !db->prefers_plural && !sql_table_schema(db, "_tables")) {
        db->prefers_plural = true;
        ok = sql_load_table_schemas(db, db->request->catalog, error);
    }
    ok = ok && adoption_check_streams(db, db->prefers_plural && adoption_has_signs(db), error) &&
         adoption_run(db, adopted, replaced, error);
    db->prefers_plural = false;
    return ok;
}

bool sql_ensure_tables(struct sql_destination *db, bool report, struct error *error)
{
    AUTO_JSON json_t *adopted = json_object();
    AUTO_JSON json_t *replaced = json_object();
    AUTO_BUFFER struct buffer list = {0};
    bool has_changed = false;
    const char *stream;
    json_t *unused;

    if (!adopt_tables(db, report, adopted, replaced, error) ||
        !make_and_widen(db, report, &has_changed, error) || !replaced_redirect(db, replaced, error))
        return false;
    adoption_announce(db, adopted);
    json_object_update(db->lost, adopted);
    json_object_foreach (adopted, stream, unused)
        sql_list_add(&list, NULL, stream, 0, NULL);

    /* A daemon's polls leave the warning to its setups. */
    bool warns = report || has_changed || list.size ||
                 (!db->request->owner.store_id && adoption_has_signs(db));

    return forget_tables(db, &list, error) && (!warns || adoption_warn_of_stale_tables(db, error));
}
