/*
 * Scrubbing: removing newly excluded fields from stored rows, their history and the feed. A reload
 * would not reach rows that are marked as deleted, or that the source no longer lists. The owner's
 * claim holds the filter's digest and, until the scrub is done, its position. Personal data is also
 * scrubbed from streams that the pipeline has left. They have no claim, so `_copies` holds that
 * position, and afterwards the digest.
 */
#include "sql/personal.h"
#include "sql/upkeep.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"

/* Also gives a witness to a claim that has none yet. */
static bool check_table(struct sql_destination *db, const char *name, struct error *error)
{
    AUTO_JSON json_t *witness = NULL;

    return truncation_check(db, name, &witness, error) &&
           (sql_cell(witness, WITNESS_ACCOUNT) || truncation_update_witness(db, name, error));
}

/* Scrubs pages in one transaction. */
static bool scrub_until(struct sql_destination *db, struct scrub *scrub, double until, bool *done,
                        struct error *error)
{
    if (!commit_begin_upkeep(db, error))
        return false;

    bool ok = (scrub->is_left || check_table(db, scrub->stream->name, error)) &&
              scrub_pages(db, scrub, until, done, error);

    upkeep_note(&scrub->refusal, ok, error);
    *done = *done && ok;
    return sql_end_counted(db, 1, savepoint_end(db, ok, error), error);
}

static bool work(struct sql_destination *db, void *item, double until, bool *done,
                 struct error *error)
{
    return scrub_until(db, item, until, done, error);
}

bool scrub_advance(struct sql_destination *db, bool at_once, struct error *error)
{
    return upkeep_advance(db, UPKEEP_LIST(db->scrubs, db->scrub_count, work), at_once, error);
}

bool scrub_is_unfinished(const struct sql_destination *db)
{
    for (size_t i = 0; i < db->scrub_count; i++)
        if (!db->scrubs[i].refusal.at)
            return true;
    return false;
}

void scrub_add_owed(const struct sql_destination *db, json_t *lines)
{
    for (size_t i = 0; i < db->scrub_count; i++)
        upkeep_add_owed(db, &db->scrubs[i].refusal,
                        db->scrubs[i].is_left ? NULL : db->scrubs[i].stream->name,
                        "the removal of excluded fields", lines);
}

static void add_scrub(struct sql_destination *db, const struct stream *stream, bool is_left)
{
    db->scrubs = xreallocarray(db->scrubs, db->scrub_count + 1, sizeof *db->scrubs);
    db->scrubs[db->scrub_count++] = (struct scrub){.stream = stream, .is_left = is_left};
}

/*
 * `changed` has the streams whose filter is not the recorded one. An empty table needs no scrub,
 * unless it had rows before: they may be in its history or the feed.
 */
static bool record_filters(struct sql_destination *db, json_t *changed, const json_t *claims,
                           struct error *error)
{
    static const char *const statements[] = {
        "UPDATE {schema}_pipelines AS p SET filter_digest = k.note, lost_fields = NULL, "
        "scrub_position = k.account_id FROM {list} "
        "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE,
        "UPDATE {schema}_copies SET scrub_position = NULL WHERE account_id = {account} "
        "AND scrub_position IS NOT NULL AND " LISTED_STREAM,
    };
    AUTO_JSON json_t *found = sql_query_each_table(
        db, changed,
        "coalesce((SELECT 1 FROM {table} LIMIT 1), (SELECT 1 FROM {schema}_tombstones AS s "
        "WHERE s.stream = k.id LIMIT 1))",
        error);
    AUTO_BUFFER struct buffer list = {0};
    const char *name;
    json_t *unused;

    if (!found)
        return false;
    json_object_foreach (changed, name, unused) {
        const struct stream *stream = catalog_find(db->request->catalog, name);
        const json_t *answer = json_object_get(found, name);
        bool had_rows = !answer || sql_cell(answer, 1) ||
                        sql_cell(json_object_get(claims, name), CLAIM_FILTER_DIGEST);

        if (had_rows)
            add_scrub(db, stream, false);
        sql_list_add(&list, had_rows ? SCRUB_START : NULL, name, 0,
                     sql_digits((int64_t)filter_digest(stream->filter)).text);
    }
    if (!sql_run_all(db, NULL, error, statements, COUNT_OF(statements), list.data))
        return false;
    json_object_foreach (changed, name, unused)
        if (sql_owes(db, name) && !scrub_owed(db, catalog_find(db->request->catalog, name), error))
            return false;
    return true;
}

/* Queues the streams that the pipeline was the last to write, and that nobody writes now. */
static bool plan_left_streams(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;

    if (!catalog->count || !catalog->streams->filter ||
        !filter_drops_personal(catalog->streams->filter))
        return true;

    AUTO_JSON json_t *discovered = json_pack("{s[]}", "streams");
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT stream FROM {schema}_copies WHERE account_id = {account} AND " MINE
                  " AND coalesce(scrub_position, '') <> $1 AND stream NOT IN "
                  "(SELECT stream FROM {schema}_pipelines WHERE account_id = {account})",
                  sql_digits((int64_t)personal_table_digest(db->request->personal)).text, NULL);

    if (!json_array_size(rows))
        return rows;
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append_new(json_object_get(discovered, "streams"),
                              json_pack("{ss}", "name", sql_cell(json_array_get(rows, i), 0)));
    db->left_streams = catalog_new(discovered, NULL, error);
    for (size_t i = 0; db->left_streams && i < db->left_streams->count; i++) {
        const struct stream *stream = &db->left_streams->streams[i];

        filter_drop_personal(stream->filter, db->request->personal, stream->name);
        add_scrub(db, stream, true);
    }
    return db->left_streams;
}

bool scrub_plan(struct sql_destination *db, json_t *claims, struct error *error)
{
    AUTO_JSON json_t *changed = json_object();
    AUTO_BUFFER struct buffer incomplete = {0};
    const char *name;
    json_t *claim;

    db->scrub_count = 0;
    json_object_foreach (claims, name, claim) {
        const struct stream *stream = catalog_find(db->request->catalog, name);

        if (!stream || !stream->filter)
            continue;
        if (text_equal(sql_cell(claim, CLAIM_FILTER_DIGEST),
                       sql_digits((int64_t)filter_digest(stream->filter)).text)) {
            if (sql_cell(claim, CLAIM_SCRUB_POSITION))
                add_scrub(db, stream, false);
            continue;
        }
        json_object_set_new(changed, stream->name, json_null());
        /*
         * The new filter may keep fields that the last scrub removed. Only a reload brings them
         * back.
         */
        if (sql_cell(claim, CLAIM_LOST_FIELDS))
            sql_list_add(&incomplete, NULL, stream->name, 0, NULL);
    }
    return (!incomplete.size || sql_reset_streams(db, &incomplete, error)) &&
           (!json_object_size(changed) || record_filters(db, changed, claims, error)) &&
           plan_left_streams(db, error);
}
