/* Creating the history tables, and adding columns to them. */
#include "sql/fields.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

bool history_table_exists(const struct sql_destination *db, const char *stream)
{
    return table_has_column(sql_table_schema(db, sql_history_name(stream).text), "_valid_from");
}

void history_leave_out_tables(const struct sql_destination *db, json_t *tables)
{
    AUTO_JSON json_t *all = json_copy(tables);
    const char *name;
    json_t *unused;

    json_object_foreach (all, name, unused)
        json_object_del(tables, sql_history_name(sql_stream_of_table(db, name)).text);
}

void history_add_create(const struct sql_destination *db, const struct stream *stream,
                        struct buffer *sql)
{
    AUTO_FREE char *table = sql_expand(db, stream->name, "{history}");

    buffer_printf(sql, "CREATE TABLE %s (\n  %s", table, db->dialect->base_columns);
    sql_add_expanded(db, NULL,
                     ",\n  _valid_from {time_type} NOT NULL,\n  _valid_to {time_type},"
                     "\n  _updated_at {time_type} NOT NULL",
                     sql);
    fields_add_missing(db, stream, NULL, ",\n  ", sql);
    buffer_add_text(sql, ",\n  PRIMARY KEY (id, _account_id, _valid_from)\n);\n");
    index_add_statements(db, sql_history_name(stream->name).text, "account", "_account_id, id",
                         sql);
}

static bool check_name(const struct sql_destination *db, const struct stream *stream,
                       struct error *error)
{
    struct sql_name name = sql_history_name(stream->name);

    if (!sql_table_schema(db, name.text) || history_table_exists(db, stream->name))
        return true;
    error_set(error, ERROR_BLOCKED, "foreign_table",
              "the history of stream \"%s\" needs the table \"%s\", which holds something else",
              stream->name, name.text);
    return error_hint(error, "rename that table, or turn \"history\" off for the stream");
}

struct plan {
    struct buffer creates;
    json_t *alters;        /* a script for each table that lacks columns */
    struct buffer streams; /* a list of those whose history tables `creates` makes */
};

static void plan_clear(struct plan *plan)
{
    buffer_free(&plan->creates);
    buffer_free(&plan->streams);
    json_decref(plan->alters);
    *plan = (struct plan){0};
}

static bool plan_tables(struct sql_destination *db, struct plan *plan, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;

    plan_clear(plan);
    plan->alters = json_array();
    for (const struct stream *stream = catalog->streams; stream < catalog->streams + catalog->count;
         stream++) {
        if (!stream->has_history)
            continue;
        if (!check_name(db, stream, error))
            return false;

        struct sql_name table = sql_history_name(stream->name);
        AUTO_BUFFER struct buffer script = {0};

        if (!history_table_exists(db, stream->name)) {
            history_add_create(db, stream, &plan->creates);
            fields_record_new_table(db, stream, table.text, &plan->creates);
            sql_list_add(&plan->streams, NULL, stream->name, 0, NULL);
        } else if (!fields_plan(db, stream, table.text, false, &script, error)) {
            return false;
        }
        if (script.size)
            json_array_append_new(plan->alters, json_string(script.data));
    }
    return true;
}

bool history_restart_passes(struct sql_destination *db, const struct buffer *list,
                            struct error *error)
{
    return sql_run(db, NULL, error,
                   "UPDATE {schema}_pipelines SET has_history = NULL "
                   "WHERE has_history IS NOT NULL AND " LISTED_STREAM,
                   list->data);
}

/* Columns wait for a later run if their table is locked. */
bool history_ensure_tables(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    __attribute__((cleanup(plan_clear))) struct plan plan = {0};
    bool ok = plan_tables(db, &plan, error);

    if (!ok || (!plan.streams.size && !json_array_size(plan.alters)))
        return ok;
    if (db->dialect->lock_schema)
        ok = db->dialect->lock_schema(db, error) && sql_load_table_schemas(db, catalog, error) &&
             plan_tables(db, &plan, error);
    if (ok && plan.streams.size)
        ok = history_restart_passes(db, &plan.streams, error) &&
             sql_execute(db, buffer_text(&plan.creates), error);
    for (size_t i = 0; ok && i < json_array_size(plan.alters); i++) {
        const char *script = json_string_value(json_array_get(plan.alters, i));

        ok = savepoint_begin(db, error) && savepoint_end(db, sql_execute(db, script, error), error);
    }
    return ok && sql_load_table_schemas(db, catalog, error);
}
