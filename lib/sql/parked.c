/*
 * Parked checkpoints. Pipelines with no id that share a stream get the same default id, and so
 * share a checkpoint. A run that leaves out some of its streams saves a copy in `_parked`. A later
 * run that selects those streams restores the copy, and catches up from the events since.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"

#include <string.h>

/* After this long a stream needs a re-list anyway, so we take it to have been removed. */
enum { PARKED_SECONDS = 8 * DAY };

/* The streams of each checkpoint, by label. The active one is first, with the label "". */
static json_t *read_checkpoints(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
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

static size_t count_selected(const struct sql_destination *db, json_t *streams)
{
    size_t count = 0;
    const char *name;
    json_t *unused;

    json_object_foreach (streams, name, unused)
        count += catalog_find(db->request->catalog, name) != NULL;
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

static bool park(struct sql_destination *db, const char *label, struct error *error)
{
    return sql_run(db, NULL, error, UNPARK, label) &&
           sql_run(db, NULL, error,
                   "INSERT INTO {schema}_parked SELECT {pipeline}, {account}, $1, key, state, "
                   "{now} / 1000000 FROM {schema}_checkpoints WHERE " MINE,
                   label);
}

static bool unpark(struct sql_destination *db, const char *label, struct error *error)
{
    sql_drop_cached_checkpoint(db);
    return sql_run(db, NULL, error, "DELETE FROM {schema}_checkpoints WHERE " MINE, NULL) &&
           sql_run(db, NULL, error,
                   "INSERT INTO {schema}_checkpoints (pipeline_id, source_account_id, key, state) "
                   "SELECT {pipeline}, {account}, key, state "
                   "FROM {schema}_parked WHERE " MINE " AND label = $1",
                   label) &&
           sql_run(db, NULL, error, UNPARK, label);
}

static bool has_unselected_stream(const struct sql_destination *db)
{
    const json_t *row;
    size_t i;

    json_array_foreach (db->checkpoint_rows, i, row) {
        const char *key = sql_cell(row, 0);

        if (*key != '@' && !strchr(key, '.') && !catalog_find(db->request->catalog, key))
            return true;
    }
    return false;
}

json_t *parked_choose_checkpoint(struct sql_destination *db, const struct owner_rows *stored,
                                 struct error *error)
{
    if (!stored->has_parked && !(db->request->owner.is_unnamed && has_unselected_stream(db)))
        return json_object();
    if (!db->request->owner.is_unnamed)
        return sql_run(db, NULL, error, "DELETE FROM {schema}_parked WHERE " MINE, NULL)
                   ? json_object()
                   : NULL;
    if (!sql_run(db, NULL, error,
                 "DELETE FROM {schema}_parked WHERE " MINE
                 " AND parked_at < {now} / 1000000 - CAST($1 AS bigint)",
                 sql_digits(PARKED_SECONDS).text))
        return NULL;

    AUTO_JSON json_t *all = read_checkpoints(db, error);
    AUTO_JSON json_t *waiting = json_object();
    json_t *streams, *in_use = json_object_get(all, "");
    size_t most = count_selected(db, in_use);
    bool parks = most < json_object_size(in_use);
    const char *label, *best = NULL;

    json_object_foreach (all, label, streams) {
        json_object_update(waiting, streams);
        if (count_selected(db, streams) > most) {
            most = count_selected(db, streams);
            best = label;
        }
    }
    return all && (!parks || park(db, label_of(in_use).text, error)) &&
                   (!best || unpark(db, best, error))
               ? json_incref(waiting)
               : NULL;
}

bool parked_drop_outdated(struct sql_destination *db, const json_t *claims, struct error *error)
{
    static const char *const statements[] = {
        "UPDATE {schema}_pipelines AS p SET options_digest = k.note FROM {list} "
        "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE,
        "DELETE FROM {schema}_parked WHERE " MINE " AND " LISTED_KEY,
    };
    const struct catalog *catalog = db->request->catalog;
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; db->request->owner.is_unnamed && i < catalog->count; i++) {
        const struct stream *stream = &catalog->streams[i];
        const json_t *claim = json_object_get(claims, stream->name);
        AUTO_FREE char *entry = stream->entry ? json_compact(stream->entry) : xstrdup("");
        struct sql_digits digest = sql_digits(
            (int64_t)text_hash(stream->filter ? filter_digest(stream->filter) : 0, entry));

        if (!text_equal(sql_cell(claim, CLAIM_OPTIONS_DIGEST), digest.text))
            sql_list_add(&list, NULL, stream->name, 0, digest.text);
    }
    return !list.size || sql_run_all(db, NULL, error, statements, COUNT_OF(statements), list.data);
}
