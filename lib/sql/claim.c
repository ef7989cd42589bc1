/*
 * Which pipeline may write which stream of which account. A claim, in `_pipelines`, ends when the
 * pipeline stops writing. Its row in `_copies` lasts for as long as the rows do.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

/* `other` is a row of stream, account and pipeline. */
static bool refuse_claim(const struct tables *tables, const json_t *other, struct error *error)
{
    error_set(error, ERROR_BLOCKED, "stream_owned",
              "stream \"%s\" of account \"%s\" is already written here by pipeline \"%s\"",
              sql_cell(other, 0), sql_cell(other, 1), sql_cell(other, 2));
    AUTO_BUFFER struct buffer name = {0};
    sql_add_quoted(&name, '\'', sql_cell(other, 2));
    return error_hint(error,
                      "to go on from its checkpoint, use its id; else delete it or take the stream "
                      "out of it. If it no longer exists, run: "
                      "DELETE FROM %s_pipelines WHERE pipeline_id = %s",
                      tables->schema, name.data);
}

bool tables_claim(struct tables *tables, const struct buffer *list, size_t count,
                  struct error *error)
{
    AUTO_JSON json_t *mine = tables_query(
        tables, NULL, error,
        "INSERT INTO {schema}_pipelines AS p "
        "(account_id, stream, pipeline_id, source_account_id, epoch, checkpoint_number) "
        "SELECT account_id, id, {pipeline}, {account}, {epoch}, stamp FROM {list} "
        "WHERE true ORDER BY 1, 2 ON CONFLICT (account_id, stream) DO UPDATE "
        "SET epoch = excluded.epoch, checkpoint_number = excluded.checkpoint_number "
        "WHERE p.pipeline_id = {pipeline} AND p.source_account_id = {account} RETURNING 1",
        list->data, NULL);
    if (!mine || json_array_size(mine) == count)
        return mine;
    AUTO_JSON json_t *others = tables_query(
        tables, NULL, error,
        "SELECT stream, account_id, pipeline_id FROM {schema}_pipelines WHERE NOT (" MINE ") "
        "AND (account_id, stream) IN (SELECT account_id, id FROM {list}) LIMIT 1",
        list->data, NULL);
    const json_t *other = json_array_get(others, 0);
    if (!other)
        return others &&
               error_set(error, ERROR_TRANSIENT, "stream_owned", "a stream changed owners");
    return refuse_claim(tables, other, error);
}

bool tables_record_copies(struct tables *tables, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "INSERT INTO {schema}_copies SELECT account_id, id, {pipeline}, {account}, $2 FROM {list} "
        "WHERE true ON CONFLICT (account_id, stream) DO UPDATE SET pipeline_id = {pipeline}, "
        "source_account_id = {account}, mode = excluded.mode",
        list->data, tables->request->owner.mode, NULL);

    return rows;
}

static bool check_rivals(struct tables *tables, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;
    AUTO_BUFFER struct buffer list = {0};
    const json_t *other;
    size_t i;

    for (i = 0; i < catalog->count; i++)
        sql_list_add(&list, NULL, catalog->streams[i].name, 0, NULL);
    if (!list.size || !tables_shape(tables, "_pipelines"))
        return true;

    AUTO_JSON json_t *others = tables_query(
        tables, NULL, error,
        "SELECT min(stream), min(account_id), pipeline_id FROM {schema}_pipelines "
        "WHERE pipeline_id <> {pipeline} AND {account} IN ('', account_id) AND " LISTED_STREAM
        " GROUP BY pipeline_id",
        list.data, NULL);

    json_array_foreach (others, i, other)
        if (!tables_is_unnamed_peer(tables, sql_cell(other, 2)))
            return refuse_claim(tables, other, error);
    return others;
}

static bool check_claims(struct tables *tables, struct error *error)
{
    return tables_finish(tables,
                         tables->dialect->begin(tables, false, error) &&
                             tables_survey(tables, NULL, error) && check_rivals(tables, error) &&
                             tables_check_mode(tables, error),
                         error);
}

bool tables_check_claims(const struct destination_request *request, struct error *error)
{
    return tables_visit(request, check_claims, error);
}

bool tables_forget_loads(struct tables *tables, const struct buffer *list, struct error *error)
{
    static const char *const statements[] = {
        "DELETE FROM {schema}_checkpoints WHERE " MINE " AND " LISTED_KEY,
        "DELETE FROM {schema}_parked WHERE " MINE " AND " LISTED_KEY,
        "DELETE FROM {schema}_marks WHERE " MINE " AND " LISTED_STREAM,
    };
    bool ok = true;

    for (size_t i = 0; ok && i < COUNT_OF(statements); i++)
        ok = tables_run(tables, NULL, error, statements[i], list->data);
    return ok;
}

/* A stream misses events while it is out, so its checkpoint must not be there if it returns. */
bool tables_release_streams(struct tables *tables, const struct buffer *list, struct error *error)
{
    static const char *const statements[] = {
        "DELETE FROM {schema}_pipelines WHERE " MINE " AND " LISTED_STREAM,
        "DELETE FROM {schema}_owed WHERE " MINE " AND " LISTED_STREAM,
    };
    bool ok = !list->size || tables_forget_loads(tables, list, error);

    for (size_t i = 0; ok && list->size && i < COUNT_OF(statements); i++)
        ok = tables_run(tables, NULL, error, statements[i], list->data);
    return ok;
}

/* The owner's own account is claimed for all its streams, so those rows tell what it has. */
bool tables_claim_catalog(struct tables *tables, const json_t *kept, struct error *error)
{
    const struct destination_request *request = tables->request;
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT stream, (SELECT coalesce(mode, '') FROM {schema}_copies AS c "
                     "WHERE c.account_id = {account} AND c.stream = p.stream) "
                     "FROM {schema}_pipelines AS p WHERE account_id = {account} AND " MINE,
                     NULL);
    AUTO_JSON json_t *held = json_object();
    AUTO_BUFFER struct buffer wanted = {0};
    AUTO_BUFFER struct buffer unwanted = {0};
    size_t i, count = 0;
    const char *name;
    json_t *row;

    json_array_foreach (rows, i, row)
        json_object_set(held, sql_cell(row, 0), row);
    for (i = 0; i < request->catalog->count; i++) {
        name = request->catalog->streams[i].name;
        if (!text_equal(sql_cell(json_object_get(held, name), 1),
                        request->owner.mode ? request->owner.mode : "")) {
            sql_list_add(&wanted, request->owner.account_id, name, 0, NULL);
            count++;
        }
        json_object_del(held, name);
    }
    json_object_foreach (held, name, row)
        if (kept && !json_object_get(kept, name))
            sql_list_add(&unwanted, NULL, name, 0, NULL);
    if (!rows || (count && !(tables_check_mode(tables, error) &&
                             tables_claim(tables, &wanted, count, error) &&
                             tables_record_copies(tables, &wanted, error))))
        return false;
    return tables_release_streams(tables, &unwanted, error);
}
