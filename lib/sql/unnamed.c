/*
 * Pipelines with no id, such as lines of a crontab. One is known by its streams: it is the earlier
 * one with which it shares the most, or else a new one. Their ids are "default", "default--2", ...
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

bool tables_is_unnamed_peer(const struct tables *tables, const char *pipeline_id)
{
    const struct owner *owner = &tables->request->owner;

    if (!owner->is_unnamed || !text_starts_with(pipeline_id, owner->pipeline_id))
        return false;

    const char *rest = pipeline_id + strlen(owner->pipeline_id);

    return !*rest || (text_starts_with(rest, "--") && !rest[2 + strspn(rest + 2, "0123456789")]);
}

/* By the id of each unnamed pipeline of the account: its streams that the catalog has too. */
static json_t *read_peers(struct tables *tables, struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT pipeline_id, stream FROM {schema}_pipelines "
                     "WHERE account_id = {account} AND source_account_id = {account} ORDER BY 1",
                     NULL);
    json_t *row, *peers = rows ? json_object() : NULL;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (!tables_is_unnamed_peer(tables, sql_cell(row, 0)))
            continue;
        json_t *shared = json_child(peers, sql_cell(row, 0));
        if (catalog_find(catalog, sql_cell(row, 1)))
            json_object_set_new(shared, sql_cell(row, 1), json_true());
    }
    return peers;
}

/* NULL if none shares a stream. */
static const char *closest_peer(json_t *peers)
{
    const char *id, *closest = NULL;
    size_t most = 0;
    json_t *shared;

    json_object_foreach (peers, id, shared)
        if (json_object_size(shared) > most) {
            most = json_object_size(shared);
            closest = id;
        }
    return closest;
}

static char *first_free_id(const char *base, const json_t *peers)
{
    char *id = xstrdup(base);

    for (int number = 2; json_object_get(peers, id); number++) {
        free(id);
        id = xasprintf("%s--%d", base, number);
    }
    return id;
}

static void act_as(struct tables *tables, const char *pipeline_id)
{
    free(tables->pipeline_id);
    tables->pipeline_id = xstrdup(pipeline_id);
}

static bool take_streams_from(struct tables *tables, const char *peer, json_t *shared,
                              struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const char *stream;
    json_t *unused;

    json_object_foreach (shared, stream, unused)
        sql_list_add(&list, NULL, stream, 0, NULL);
    act_as(tables, peer);
    return tables_release_streams(tables, &list, error);
}

bool tables_identify_unnamed(struct tables *tables, bool claiming, struct error *error)
{
    const struct owner *owner = &tables->request->owner;

    if (!owner->is_unnamed || !tables->request->catalog || !tables_shape(tables, "_pipelines"))
        return true;

    AUTO_JSON json_t *peers = read_peers(tables, error);

    /* Two new ones that start at once must not choose the same id. */
    if (peers && !closest_peer(peers) && claiming && tables->dialect->lock_schema) {
        json_decref(peers);
        peers = tables->dialect->lock_schema(tables, error) ? read_peers(tables, error) : NULL;
    }
    if (!peers)
        return false;

    AUTO_FREE char *mine = closest_peer(peers) ? xstrdup(closest_peer(peers))
                                               : first_free_id(owner->pipeline_id, peers);
    const char *peer;
    json_t *shared;
    bool ok = true;

    json_object_foreach (peers, peer, shared)
        if (ok && claiming && !text_equal(peer, mine))
            ok = take_streams_from(tables, peer, shared, error);
    act_as(tables, mine);
    return ok;
}
