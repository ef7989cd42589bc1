/* Finding a pipeline's copy and sampling its rows. Nothing here changes the destination. */
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

/* Rows of (pipeline, stream): who has written the owner's account here. */
static json_t *read_writers(struct sql_destination *db, struct error *error)
{
    const char *table = sql_table_schema(db, "_copies") ? "_copies" : "_pipelines";

    if (!table_has_column(sql_table_schema(db, table), "source_account_id"))
        return json_array();
    return sql_query(db, table, error,
                     *db->request->owner.account_id
                         ? "SELECT pipeline_id, stream FROM {table} WHERE account_id = {account}"
                         : "SELECT DISTINCT pipeline_id, stream FROM {table}",
                     NULL);
}

static bool find_copy(struct sql_destination *db, enum presence *presence, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    const struct owner *owner = &db->request->owner;
    AUTO_JSON json_t *writers =
        sql_load_table_schemas(db, catalog, error) ? read_writers(db, error) : NULL;
    AUTO_JSON json_t *asked = json_object();
    const char *name;
    json_t *row;
    size_t i;

    for (i = 0; catalog && i < catalog->count; i++)
        if (table_holds_synced_rows(sql_table_schema(db, catalog->streams[i].name)))
            json_object_set_new(asked, catalog->streams[i].name, json_string(owner->account_id));
    json_array_foreach (writers, i, row) {
        if (owner->is_unnamed && catalog
                ? sql_is_default_id(db, sql_cell(row, 0)) && catalog_find(catalog, sql_cell(row, 1))
                : text_equal(sql_cell(row, 0), owner->pipeline_id))
            *presence = COPY_RECORDED;
        json_object_del(asked, sql_cell(row, 1));
    }
    if (!writers || *presence == COPY_RECORDED)
        return writers;

    AUTO_JSON json_t *found = sql_query_each_table(
        db, asked,
        *owner->account_id ? HAS_ROWS_OF("k.account_id") : "(SELECT 1 FROM {table} LIMIT 1)",
        error);

    json_object_foreach (found, name, row)
        if (sql_cell(row, 1))
            *presence = COPY_UNRECORDED;
    /* Fail if a locked table was skipped, since it may hold the copy. */
    return found &&
           (*presence == COPY_UNRECORDED || json_object_size(found) == json_object_size(asked) ||
            error->kind != ERROR_TRANSIENT);
}

bool sql_find_copy(struct sql_destination *db, enum presence *presence, struct error *error)
{
    *presence = COPY_ABSENT;
    return sql_end_transaction(
               db, db->dialect->begin(db, false, error) && find_copy(db, presence, error), error) ||
           text_equal(error->code, "permission_denied");
}

/* `pattern` selects the id, `created` and parent's id of some rows. */
static bool add_selected(struct sql_destination *db, const char *stream, const char *pattern,
                         json_t *samples, struct error *error)
{
    if (!savepoint_begin(db, error))
        return false;

    bool is_engines = json_object_get(db->table_names, stream) ||
                      table_has_engine_stamp(sql_table_schema(db, stream));
    AUTO_JSON json_t *rows = sql_query(db, stream, error, pattern, NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append_new(
            samples,
            json_pack("{ss so* so so? so*}", "stream", stream, "is_engines",
                      is_engines ? json_true() : NULL, "id", json_lossy_string(sql_cell(row, 0)),
                      "created",
                      sql_cell(row, 1) ? json_loads(sql_cell(row, 1), JSON_DECODE_ANY, NULL) : NULL,
                      "parent_id", sql_cell(row, 2) ? json_lossy_string(sql_cell(row, 2)) : NULL));
    return savepoint_end(db, rows, error);
}

static bool add_rows(struct sql_destination *db, const char *stream, json_t *samples,
                     struct error *error)
{
    return add_selected(
        db, stream,
        "SELECT t.id, CAST(t._raw_data -> 'created' AS text), {parent} "
        "FROM {table} AS t WHERE t._account_id = {account} AND {live} ORDER BY t.id LIMIT 3",
        samples, error);
}

/* For a Sync Engine's table that names no account. It may have missed deletions, so this takes
 * more. */
static bool add_unmarked_rows(struct sql_destination *db, const struct stream *stream,
                              json_t *samples, struct error *error)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);
    const char *parent = json_string_value(json_at(stream->entry, "stream.metadata.parent"));
    enum engine_layout layout = table_engine_layout(table_schema);
    AUTO_BUFFER struct buffer pattern = {0};

    if (layout != LAYOUT_TYPED && layout != LAYOUT_ONE_ACCOUNT)
        return true;
    buffer_printf(&pattern, "SELECT id, %s, ",
                  table_has_column(table_schema, "created") ? "CAST(created AS text)" : "NULL");
    if (parent && table_has_column(table_schema, parent))
        sql_add_field_name(&pattern, "", parent);
    else
        buffer_add_text(&pattern, "NULL");
    buffer_printf(&pattern, " FROM {table} WHERE %s ORDER BY id LIMIT 6",
                  table_has_column(table_schema, "deleted") ? "deleted IS NOT TRUE" : "true");
    return add_selected(db, stream->name, pattern.data, samples, error);
}

/* `@stripe/sync-engine` keeps there the secrets of the webhook endpoints that it has made. */
static bool add_endpoint_secrets(struct sql_destination *db, json_t *sample, struct error *error)
{
    if (!sql_table_schema(db, "_managed_webhooks"))
        return true;
    if (!savepoint_begin(db, error))
        return false;

    AUTO_JSON json_t *rows =
        sql_query(db, "_managed_webhooks", error,
                  "SELECT id, secret FROM {table} WHERE account_id = {account}", NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set(json_child(sample, "endpoint_secrets"), sql_cell(row, 0),
                        json_array_get(row, 1));
    return savepoint_end(db, rows, error);
}

static bool add_rows_of_other_tables(struct sql_destination *db, json_t *samples,
                                     struct error *error)
{
    AUTO_JSON json_t *tables = sql_list_tables(db, db->request->owner.account_id, error);
    AUTO_BUFFER struct buffer list = {0};
    const char *name;
    json_t *unused;
    void *next;

    history_leave_out_tables(db, tables);
    json_object_foreach_safe (tables, next, name, unused) {
        const struct stream *stream =
            catalog_find(db->request->catalog, sql_stream_of_table(db, name));

        if (stream && !stream->has_parent)
            json_object_del(tables, name);
        else
            sql_list_add(&list, NULL, name, 0, NULL);
    }
    if (list.size && !sql_describe(db, &list, error))
        return false;
    json_object_foreach (tables, name, unused)
        if (!add_rows(db, sql_stream_of_table(db, name), samples, error))
            return false;
    return tables;
}

static bool fill_sample(struct sql_destination *db, json_t *sample, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    json_t *rows = json_object_get(sample, "rows");

    db->prefers_plural = true;

    bool ok = db->dialect->begin(db, false, error) && sql_load_table_schemas(db, catalog, error) &&
              sql_choose_default_id(db, false, error);

    for (size_t i = 0; ok && i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];

        if (!stream->has_parent && table_holds_synced_rows(sql_table_schema(db, stream->name)))
            ok = add_rows(db, stream->name, rows, error);
        else
            ok = add_unmarked_rows(db, stream, rows, error);
    }
    ok = ok && (json_array_size(rows) || add_rows_of_other_tables(db, rows, error)) &&
         add_endpoint_secrets(db, sample, error);

    AUTO_JSON json_t *modes = ok ? sql_read_modes(db, error) : NULL;

    if (json_object_size(db->table_names))
        json_object_set_new(sample, "table_names", json_copy(db->table_names));
    if (json_array_size(rows) && !json_array_size(modes))
        json_object_set_new(sample, "lacks_mode", json_true());
    return sql_end_transaction(db, modes, error) &&
           (!sql_table_schema(db, "_checkpoints") ||
            json_object_set_new(sample, "checkpoint", sql_read_checkpoint(db, error)) == 0);
}

json_t *sql_sample(const struct destination_request *request, struct error *error)
{
    AUTO_JSON json_t *sample = json_pack("{s{} s[]}", "checkpoint", "rows");

    if (sql_is_absent(request))
        return json_incref(sample);

    struct sql_destination *db = sql_connect(request, CONNECT_IF_EXISTS, NULL, error);
    bool ok = db && fill_sample(db, sample, error);

    sql_close(db);
    return ok ? json_incref(sample) : NULL;
}
