/*
 * A pipeline that takes the default streams also takes the others for which a Sync Engine has left
 * a table, since those would else go stale.
 */
#include "sql/adoption.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

static bool is_optional(const struct sql_destination *db, const char *stream)
{
    return json_object_get(db->request->catalog->optional, stream);
}

/* `found` has the rows of `list_engine_tables`. */
static bool has_engine_table(const json_t *found, const char *table)
{
    const json_t *row;
    size_t i;

    json_array_foreach (found, i, row)
        if (sql_cell(row, 1) && text_equal(sql_cell(row, 0), table))
            return true;
    return false;
}

static bool add_untaken(struct sql_destination *db, json_t *streams, struct error *error)
{
    AUTO_JSON json_t *found = engine_tables_list(db, error);
    AUTO_JSON json_t *tables = json_object();
    AUTO_BUFFER struct buffer list = {0};
    const char *table;
    json_t *each;
    size_t i;

    json_array_foreach (found, i, each) {
        table = sql_cell(each, 0);
        if (!sql_cell(each, 1) || !is_plural_name(table) || sql_stream_of_table(db, table) != table)
            continue;
        json_object_set_new(tables, table, json_true());
        if (!sql_table_schema(db, table))
            sql_list_add(&list, NULL, table, 0, NULL);
    }
    if (list.size && !sql_describe(db, &list, error))
        return false;
    json_object_foreach (tables, table, each) {
        enum engine_layout layout = table_engine_layout(sql_table_schema(db, table));
        AUTO_FREE char *stream = engine_stream_of(table, sql_table_schema(db, table));

        /* The Supabase package makes `events`, and never writes to it. */
        if (is_optional(db, stream) && layout != LAYOUT_OTHER && !has_engine_table(found, stream) &&
            !(layout == LAYOUT_TYPED && text_equal(table, "events")))
            json_object_set_new(streams, stream, json_object());
    }
    return found;
}

static bool leave_out_claimed(struct sql_destination *db, json_t *streams, struct error *error)
{
    if (!json_object_size(streams) || !sql_table_schema(db, "_pipelines"))
        return true;

    AUTO_JSON json_t *claims =
        sql_query(db, NULL, error,
                  "SELECT stream, pipeline_id FROM {schema}_pipelines "
                  "WHERE account_id = {account} AND pipeline_id <> {pipeline}",
                  NULL);
    const json_t *claim;
    size_t i;

    json_array_foreach (claims, i, claim)
        if (!sql_is_default_id(db, sql_cell(claim, 1)))
            json_object_del(streams, sql_cell(claim, 0));
    return claims;
}

bool adoption_check_streams(struct sql_destination *db, bool searches, struct error *error)
{
    AUTO_JSON json_t *streams = json_object();
    const char *stream;
    json_t *unused;

    if (!db->request->inherited || !json_object_size(db->request->catalog->optional))
        return true;
    json_object_foreach (db->table_names, stream, unused)
        if (is_optional(db, stream) && sql_table_schema(db, stream))
            json_object_set_new(streams, stream, json_object());
    if ((searches && db->dialect->list_engine_tables && !add_untaken(db, streams, error)) ||
        !leave_out_claimed(db, streams, error))
        return false;
    json_object_update(db->request->inherited, streams);
    return !json_object_size(streams) ||
           error_set(error, ERROR_BLOCKED, "streams_inherited",
                     "the Sync Engine has left tables of more streams");
}
