/*
 * Unnamed pipelines that share a stream also share an id, and take turns with its checkpoint. A run
 * that leaves out some of the checkpoint's streams parks a copy of it, and the run that wants them
 * takes that up again. It then applies the events since, as after any pause.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"

#include <string.h>

/* By then a stream is due to be listed again anyway, and is taken to have been removed. */
enum { PARKED_SECONDS = 8 * DAY };

/* By label, the streams of each parked checkpoint. The one in use is first, and has the label "".
 */
static json_t *read_checkpoints(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "SELECT '', key FROM {schema}_checkpoints WHERE " MINE " AND key NOT LIKE '@%' "
        "UNION ALL SELECT label, key FROM {schema}_parked WHERE " MINE " AND key NOT LIKE '@%'",
        NULL);
    json_t *row, *all = rows ? json_pack("{s{}}", "") : NULL;
    size_t i;

    json_array_foreach (rows, i, row)
        if (!strchr(sql_cell(row, 1), '.'))
            json_object_set_new(json_child(all, sql_cell(row, 0)), sql_cell(row, 1), json_true());
    return all;
}

static size_t count_selected(const struct tables *tables, json_t *streams)
{
    size_t count = 0;
    const char *name;
    json_t *unused;

    json_object_foreach (streams, name, unused)
        count += catalog_find(tables->request->catalog, name) != NULL;
    return count;
}

static struct sql_digits label_of(json_t *streams)
{
    uint64_t sum = 0;
    const char *name;
    json_t *unused;

    json_object_foreach (streams, name, unused)
        sum += text_hash(0, name);
    return sql_digits((int64_t)sum);
}

#define UNPARK "DELETE FROM {schema}_parked WHERE " MINE " AND label = $1"

static bool park(struct tables *tables, const char *label, struct error *error)
{
    return tables_run(tables, NULL, error, UNPARK, label) &&
           tables_run(tables, NULL, error,
                      "INSERT INTO {schema}_parked SELECT {pipeline}, {account}, $1, key, state, "
                      "{now} / 1000000 FROM {schema}_checkpoints WHERE " MINE,
                      label);
}

static bool take_up(struct tables *tables, const char *label, struct error *error)
{
    return tables_run(tables, NULL, error, "DELETE FROM {schema}_checkpoints WHERE " MINE, NULL) &&
           tables_run(tables, NULL, error,
                      "INSERT INTO {schema}_checkpoints SELECT {pipeline}, {account}, key, state "
                      "FROM {schema}_parked WHERE " MINE " AND label = $1",
                      label) &&
           tables_run(tables, NULL, error, UNPARK, label);
}

json_t *parked_take_turn(struct tables *tables, struct error *error)
{
    if (!tables->request->owner.is_unnamed)
        return tables_run(tables, NULL, error, "DELETE FROM {schema}_parked WHERE " MINE, NULL)
                   ? json_object()
                   : NULL;
    if (!tables_run(tables, NULL, error,
                    "DELETE FROM {schema}_parked WHERE " MINE
                    " AND parked_at < {now} / 1000000 - CAST($1 AS bigint)",
                    sql_digits(PARKED_SECONDS).text))
        return NULL;

    AUTO_JSON json_t *all = read_checkpoints(tables, error);
    AUTO_JSON json_t *waiting = json_object();
    json_t *streams, *in_use = json_object_get(all, "");
    size_t most = count_selected(tables, in_use);
    bool parks = most < json_object_size(in_use);
    const char *label, *best = NULL;

    json_object_foreach (all, label, streams) {
        json_object_update(waiting, streams);
        if (count_selected(tables, streams) > most) {
            most = count_selected(tables, streams);
            best = label;
        }
    }
    return all && (!parks || park(tables, label_of(in_use).text, error)) &&
                   (!best || take_up(tables, best, error))
               ? json_incref(waiting)
               : NULL;
}

bool parked_drop_outdated(struct tables *tables, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer changed = {0};
    const json_t *row;
    size_t i;

    for (i = 0; tables->request->owner.is_unnamed && i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];
        AUTO_FREE char *entry = stream->entry ? json_compact(stream->entry) : xstrdup("");

        sql_list_add(&list, NULL, stream->name, 0,
                     sql_digits((int64_t)text_hash(
                                    stream->filter ? filter_digest(stream->filter) : 0, entry))
                         .text);
    }
    if (!list.size)
        return true;

    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "UPDATE {schema}_pipelines AS p SET options_digest = k.note FROM {list} "
                     "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE
                     " AND coalesce(options_digest, '') <> k.note RETURNING stream",
                     list.data, NULL);

    json_array_foreach (rows, i, row)
        sql_list_add(&changed, NULL, sql_cell(row, 0), 0, NULL);
    return rows &&
           (!changed.size ||
            tables_run(tables, NULL, error,
                       "DELETE FROM {schema}_parked WHERE " MINE " AND " LISTED_KEY, changed.data));
}
