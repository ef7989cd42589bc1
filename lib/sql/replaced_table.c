/*
 * 0.1.0 made `customer` beside a Sync Engine's `customers`, and users may have built on either. The
 * engine's becomes the stream's table. The other is renamed, since it may hold what nothing else
 * does, and a view takes its name and its readers.
 */
#include "sql/adoption.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"
#include "sql/view_dialect.h"

static struct sql_name replaced_name(const char *stream)
{
    AUTO_FREE char *name = xasprintf("%s" REPLACED_SUFFIX, stream);

    return sql_name(name);
}

bool replaced_set_aside(struct sql_destination *db, const char *stream, json_t *replaced,
                        struct error *error)
{
    struct sql_name name = sql_name(stream), new_name = replaced_name(stream);
    const json_t *table_schema = json_object_get(db->table_schemas, name.text);
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer sql = {0};

    if (!json_object_get(db->table_names, stream) || !table_holds_synced_rows(table_schema))
        return true;
    buffer_add_text(&table, db->schema);
    sql_add_name(&table, name.text);
    buffer_printf(&sql, "ALTER TABLE %s RENAME TO ", table.data);
    sql_add_name(&sql, new_name.text);

    AUTO_JSON json_t *dependents =
        sql_query(db, NULL, error, db->dialect->list_dependents, table.data, NULL);
    AUTO_JSON json_t *done =
        dependents && sql_execute(db, sql.data, error)
            ? sql_query(db, NULL, error, "UPDATE {schema}_tables SET name = $1 WHERE name = $2",
                        new_name.text, name.text, NULL)
            : NULL;

    if (!done)
        return error_prefix(error, "cannot move table %s aside for the Sync Engine's %s", name.text,
                            sql_table_name(db, stream).text);
    json_object_set_new(replaced, stream,
                        json_pack("{sO sb}", "dependents", dependents, "had_deleted",
                                  table_has_column(table_schema, "_deleted_at")));
    return true;
}

static bool make_view(struct sql_destination *db, const char *stream, bool shows_deleted,
                      struct error *error)
{
    AUTO_FREE char *table = sql_expand(db, stream, "{table}");
    AUTO_FREE char *query = sql_expand(db, stream,
                                       shows_deleted ? "SELECT * FROM {table}"
                                                     : "SELECT * FROM {table} AS t WHERE {live}");
    AUTO_JSON json_t *tables = json_pack("{sb}", table, true);
    AUTO_JSON json_t *no_names = json_object();
    AUTO_BUFFER struct buffer sql = {0};
    json_t *names = db->table_names;
    struct view view = {.name = stream,
                        .comment = "Stands for the table that syncd had under this name",
                        .mark = "Drop it if nothing reads it",
                        .query = query,
                        .tables = tables};

    /* Here the stream's name must not stand for its table. */
    db->table_names = no_names;
    db->dialect->views->define(db, &view, &sql);
    db->table_names = names;
    return sql_execute(db, sql.data, error);
}

/* A view stays where it is if it is materialized, is another role's, or would change its types. */
static bool move_dependents(struct sql_destination *db, const char *stream,
                            const json_t *dependents, struct error *error)
{
    const json_t *row;
    size_t i;

    json_array_foreach (dependents, i, row) {
        struct error cause;

        if (!savepoint_begin(db, error))
            return false;
        if (sql_execute(db, sql_cell(row, 1), &cause)) {
            if (!savepoint_end(db, true, error))
                return false;
            continue;
        }
        sink_log(db->request->sink, LOG_WARN, "%s still reads %s, which goes stale: %s",
                 sql_cell(row, 0), replaced_name(stream).text, cause.message);
        if (!sql_execute(db, "ROLLBACK TO try; RELEASE try", error))
            return false;
    }
    return true;
}

bool replaced_redirect(struct sql_destination *db, json_t *replaced, struct error *error)
{
    const char *stream;
    json_t *each;

    json_object_foreach (replaced, stream, each) {
        if (!make_view(db, stream, json_flag_or(each, "had_deleted", false), error) ||
            !move_dependents(db, stream, json_object_get(each, "dependents"), error))
            return false;
        sink_log(db->request->sink, LOG_WARN,
                 "%s is now a view of the Sync Engine's table %s; syncd's old table is %s, which "
                 "you can drop",
                 stream, sql_table_name(db, stream).text, replaced_name(stream).text);
    }
    return true;
}
