/* Checking claims, setting the destination up, and opening it for a run. */
#include "sql/adoption.h"
#include "sql/changes.h"
#include "sql/fields.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"

static bool check_other_claims(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    AUTO_BUFFER struct buffer list = {0};
    const json_t *other;
    size_t i;

    for (i = 0; i < catalog->count; i++)
        sql_list_add(&list, NULL, catalog->streams[i].name, 0, NULL);
    if (!list.size || !sql_table_schema(db, "_pipelines"))
        return true;

    AUTO_JSON json_t *others = sql_query(
        db, NULL, error,
        "SELECT min(stream), min(account_id), pipeline_id FROM {schema}_pipelines "
        "WHERE pipeline_id <> {pipeline} AND {account} IN ('', account_id) AND " LISTED_STREAM
        " GROUP BY pipeline_id",
        list.data, NULL);

    json_array_foreach (others, i, other)
        if (!sql_is_default_id(db, sql_cell(other, 2)))
            return sql_refuse_claim(db, other, error);
    return others;
}

static bool check_engine_tables(struct sql_destination *db, struct error *error)
{
    db->prefers_plural = true;
    return sql_load_table_schemas(db, db->request->catalog, error) && adoption_check(db, error);
}

static bool check_claims(struct sql_destination *db, struct error *error)
{
    return sql_end_transaction(db,
                               db->dialect->begin(db, false, error) &&
                                   sql_load_table_schemas(db, db->request->catalog, error) &&
                                   check_other_claims(db, error) && sql_check_mode(db, error) &&
                                   check_engine_tables(db, error),
                               error);
}

bool sql_check_claims(const struct destination_request *request, struct error *error)
{
    return sql_with_connection(request, check_claims, error);
}

static bool ensure_tables(struct sql_destination *db, bool report, struct error *error)
{
    return sql_ensure_tables(db, report, error) && truncation_note_made_tables(db, error) &&
           history_ensure_tables(db, error);
}

static bool set_up(struct sql_destination *db, struct error *error)
{
    const struct sink *sink = db->request->sink;
    AUTO_OWNER_ROWS struct owner_rows stored = {0};

    if (!sql_end_transaction(
            db,
            db->dialect->begin(db, true, error) && ensure_tables(db, true, error) &&
                sql_choose_default_id(db, true, error) && owner_rows_read(db, &stored, error) &&
                sql_claim_catalog(db, &stored, NULL, error) && changes_start_feed(db, error),
            error) ||
        !views_ensure(db, stored.views, true, error))
        return false;
    if (db->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{ss}", "destination_id", db->destination_id));
    return !db->request->alter_tables || fill_all(db, error);
}

bool sql_setup(const struct destination_request *request, struct error *error)
{
    struct sql_destination *db = sql_connect(request, CONNECT_TO_WRITE, set_up, error);
    bool done = db;

    sql_close(db);
    return done;
}

/*
 * Brings the bookkeeping in line with the catalog and the tables. Every poll does this, so if
 * nothing has changed it takes one read of the bookkeeping and one look at the tables.
 */
static bool take_streams(struct sql_destination *db, json_t **views, struct error *error)
{
    AUTO_OWNER_ROWS struct owner_rows stored = {0};
    AUTO_JSON json_t *kept =
        owner_rows_read(db, &stored, error) ? parked_choose_checkpoint(db, &stored, error) : NULL;

    fill_plan(db);
    changes_plan_pruning(db, stored.oldest_change_age);
    *views = json_incref(stored.views);
    return kept && sql_claim_catalog(db, &stored, kept, error) &&
           views_record_inputs(db, stored.views, error) &&
           views_record_history(db, stored.claims, error) &&
           parked_drop_outdated(db, stored.claims, error) &&
           (!stored.has_owed || owed_load(db, error)) && scrub_plan(db, stored.claims, error) &&
           truncation_reset_streams(db, stored.claims, error) &&
           history_plan_passes(db, stored.claims, error) && changes_start_feed(db, error);
}

static bool take_over(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *views = NULL;

    return sql_end_counted(db, 0,
                           db->dialect->begin(db, true, error) &&
                               ensure_tables(db, db->request->alter_tables, error) &&
                               sql_choose_default_id(db, true, error) &&
                               sql_take_epoch(db, error) && take_streams(db, &views, error) &&
                               sql_fence_joined_run(db, error),
                           error) &&
           views_ensure(db, views, false, error);
}

void *sql_open(const struct destination_request *request, struct error *error)
{
    return sql_connect(request, CONNECT_TO_WRITE, take_over, error);
}
