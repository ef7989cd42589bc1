/* Looking for a pipeline's copy, and at a few of its rows, with no change to the destination. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

static bool holds_synced_rows(const struct tables *tables, const struct stream *stream)
{
    const json_t *shape = tables_shape(tables, stream->name);

    return shape_has_column(shape, "_raw_data") && shape_has_column(shape, "_account_id");
}

/* Rows of (pipeline, stream): who has written the owner's account here. */
static json_t *read_writers(struct tables *tables, struct error *error)
{
    const char *table = tables_shape(tables, "_copies") ? "_copies" : "_pipelines";

    if (!shape_has_column(tables_shape(tables, table), "source_account_id"))
        return json_array();
    return tables_query(tables, table, error,
                        *tables->request->owner.account_id
                            ? "SELECT pipeline_id, stream FROM {table} WHERE account_id = {account}"
                            : "SELECT DISTINCT pipeline_id, stream FROM {table}",
                        NULL);
}

static bool find_copy(struct tables *tables, enum presence *presence, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;
    const struct owner *owner = &tables->request->owner;
    AUTO_JSON json_t *writers =
        tables_survey(tables, catalog, error) ? read_writers(tables, error) : NULL;
    AUTO_JSON json_t *asked = json_object();
    const char *name;
    json_t *row;
    size_t i;

    for (i = 0; catalog && i < catalog->count; i++)
        if (holds_synced_rows(tables, &catalog->streams[i]))
            json_object_set_new(asked, catalog->streams[i].name, json_string(owner->account_id));
    json_array_foreach (writers, i, row) {
        if (owner->is_unnamed && catalog ? tables_is_unnamed_peer(tables, sql_cell(row, 0)) &&
                                               catalog_find(catalog, sql_cell(row, 1))
                                         : text_equal(sql_cell(row, 0), owner->pipeline_id))
            *presence = COPY_RECORDED;
        json_object_del(asked, sql_cell(row, 1));
    }
    if (!writers || *presence == COPY_RECORDED)
        return writers;

    AUTO_JSON json_t *found = tables_probe(tables, asked,
                                           *owner->account_id ? HAS_ROWS_OF("k.account_id")
                                                              : "(SELECT 1 FROM {table} LIMIT 1)",
                                           error);

    json_object_foreach (found, name, row)
        if (sql_cell(row, 1))
            *presence = COPY_UNRECORDED;
    /* A table that is only locked may hold the copy. */
    return found &&
           (*presence == COPY_UNRECORDED || json_object_size(found) == json_object_size(asked) ||
            error->kind != ERROR_TRANSIENT);
}

bool tables_find_copy(struct tables *tables, enum presence *presence, struct error *error)
{
    *presence = COPY_ABSENT;
    return tables_finish(tables,
                         tables->dialect->begin(tables, false, error) &&
                             find_copy(tables, presence, error),
                         error) ||
           text_equal(error->code, "permission_denied");
}

static bool add_rows(struct tables *tables, const char *stream, json_t *samples,
                     struct error *error)
{
    if (!tables_try_begin(tables, error))
        return false;

    AUTO_JSON json_t *rows =
        tables_query(tables, stream, error,
                     "SELECT t.id, CAST(t._raw_data -> 'created' AS text) FROM {table} AS t "
                     "WHERE t._account_id = {account} AND {live} ORDER BY t.id LIMIT 3",
                     NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append_new(samples,
                              json_pack("{ss so so?}", "stream", stream, "id",
                                        json_lossy_string(sql_cell(row, 0)), "created",
                                        sql_cell(row, 1)
                                            ? json_loads(sql_cell(row, 1), JSON_DECODE_ANY, NULL)
                                            : NULL));
    return tables_try_end(tables, rows, error);
}

static bool fill_sample(struct tables *tables, json_t *sample, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;
    bool ok = tables->dialect->begin(tables, false, error) &&
              tables_survey(tables, catalog, error) &&
              tables_identify_unnamed(tables, false, error);

    for (size_t i = 0; ok && i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];

        if (!stream->has_parent && holds_synced_rows(tables, stream))
            ok = add_rows(tables, stream->name, json_object_get(sample, "rows"), error);
    }
    return tables_finish(tables, ok, error) &&
           (!tables_shape(tables, "_checkpoints") ||
            json_object_set_new(sample, "checkpoint", tables_read_checkpoint(tables, error)) == 0);
}

json_t *tables_sample(const struct destination_request *request, struct error *error)
{
    AUTO_JSON json_t *sample = json_pack("{s{} s[]}", "checkpoint", "rows");

    if (tables_is_absent(request))
        return json_incref(sample);

    struct tables *tables = tables_connect(request, CONNECT_TO_VISIT, NULL, error);
    bool ok = tables && fill_sample(tables, sample, error);

    tables_close(tables);
    return ok ? json_incref(sample) : NULL;
}
