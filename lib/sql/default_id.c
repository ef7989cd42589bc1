/*
 * Choosing an id for a pipeline that has none, such as a line of a crontab. It takes the id of the
 * earlier such pipeline with which it shares the most streams, or else the first free one of
 * "default", "default--2" and so on.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

bool sql_is_default_id(const struct sql_destination *db, const char *pipeline_id)
{
    const struct owner *owner = &db->request->owner;

    if (!owner->is_unnamed || !text_starts_with(pipeline_id, owner->pipeline_id))
        return false;

    const char *rest = pipeline_id + strlen(owner->pipeline_id);

    return !*rest || (text_starts_with(rest, "--") && !rest[2 + strspn(rest + 2, "0123456789")]);
}

/* For each default id in use for the account: its streams that are also in our catalog. */
static json_t *read_peers(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT pipeline_id, stream FROM {schema}_pipelines "
                  "WHERE account_id = {account} AND source_account_id = {account} ORDER BY 1",
                  NULL);
    json_t *row, *peers = rows ? json_object() : NULL;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (!sql_is_default_id(db, sql_cell(row, 0)))
            continue;
        json_t *shared = json_child(peers, sql_cell(row, 0));
        if (catalog_find(catalog, sql_cell(row, 1)))
            json_object_set_new(shared, sql_cell(row, 1), json_true());
    }
    return peers;
}

/* The id that shares the most streams, or NULL if none shares any. */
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

static void act_as(struct sql_destination *db, const char *pipeline_id)
{
    free(db->pipeline_id);
    db->pipeline_id = xstrdup(pipeline_id);
}

static bool take_streams_from(struct sql_destination *db, const char *peer, json_t *shared,
                              struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const char *stream;
    json_t *unused;

    json_object_foreach (shared, stream, unused)
        sql_list_add(&list, NULL, stream, 0, NULL);
    act_as(db, peer);
    return sql_release_streams(db, &list, error);
}

bool sql_choose_default_id(struct sql_destination *db, bool claiming, struct error *error)
{
    const struct owner *owner = &db->request->owner;

    if (!owner->is_unnamed || !db->request->catalog || !sql_table_schema(db, "_pipelines"))
        return true;

    AUTO_JSON json_t *peers = read_peers(db, error);

    /* Two new pipelines that start at once must not choose the same id. */
    if (peers && !closest_peer(peers) && claiming && db->dialect->lock_schema) {
        json_decref(peers);
        peers = db->dialect->lock_schema(db, error) ? read_peers(db, error) : NULL;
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
            ok = take_streams_from(db, peer, shared, error);
    act_as(db, mine);
    return ok;
}
