/* Epochs, which let only the newest run of a pipeline write. They are kept in `_runners`. */
#include "sql/private.h"

#include "common/json.h"

bool sql_check_writer(struct sql_destination *db, struct error *error)
{
    const struct owner *owner = &db->request->owner;

    if (!owner->store_id || !owner->yields)
        return true;

    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error, "SELECT store_id FROM {schema}_runners WHERE " MINE " AND store_id <> $1",
        owner->store_id, NULL);

    return rows && owner_check_writer(owner, sql_cell(json_array_get(rows, 0), 0), error);
}

/* Says why the run has lost its epoch. Returns false. */
static bool fail_as_fenced(struct sql_destination *db, struct error *error)
{
    if (!sql_check_writer(db, error))
        return false;
    error_set(error, ERROR_FENCED, "fenced",
              "another run of pipeline \"%s\" has taken over the destination", db->pipeline_id);
    return error_hint(error, "if this recurs, see whether two daemons or a `syncd sync` share the "
                             "id, and whether the clock is behind");
}

/* An `epoch` of 0 is the next one. */
static bool store_epoch(struct sql_destination *db, int64_t epoch, struct error *error)
{
    const struct owner *owner = &db->request->owner;
    struct sql_digits retention = sql_digits(db->retention);

    db->epoch = epoch;
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
        "INSERT INTO {schema}_runners AS r "
        "(pipeline_id, source_account_id, epoch, store_id, changes_retention) "
        "VALUES ({pipeline}, {account}, coalesce(nullif({epoch}, 0), 1), $1, $3) "
        "ON CONFLICT (pipeline_id, source_account_id) DO UPDATE SET lost_table = NULL, "
        "store_id = $1, changes_retention = $3, epoch = coalesce(nullif({epoch}, 0), r.epoch + 1) "
        "WHERE ({epoch} = 0 OR {epoch} >= r.epoch) AND ($2 = 'takes' OR coalesce(r.store_id, $1) = "
        "$1) RETURNING epoch, checkpoint_number",
        owner->store_id ? owner->store_id : "",
        owner->store_id && owner->yields ? "yields" : "takes", db->has_feed ? retention.text : NULL,
        NULL);
    db->epoch = sql_number(json_array_get(rows, 0), 0);
    db->commits = sql_number(json_array_get(rows, 0), 1);
    return rows && (json_array_size(rows) || fail_as_fenced(db, error));
}

bool sql_take_epoch(struct sql_destination *db, struct error *error)
{
    if (!db->request->owner.joins)
        return store_epoch(db, db->request->owner.epoch, error);

    /* A run that has lost a table must not go on, so its epoch is not one to join. */
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "UPDATE {schema}_runners SET epoch = epoch WHERE " MINE " AND lost_table IS NULL "
                  "RETURNING epoch",
                  NULL);

    return rows && store_epoch(db, sql_number(json_array_get(rows, 0), 0), error);
}

bool sql_fence_joined_run(struct sql_destination *db, struct error *error)
{
    bool has_changed_checkpoint = !db->checkpoint_rows || json_object_size(db->lost);

    return !db->request->owner.joins || !has_changed_checkpoint || store_epoch(db, 0, error);
}

bool commit_begin(struct commit *commit, bool expects_refusals, struct error *error)
{
    struct sql_destination *db = commit->db;
    const struct dialect *dialect = db->dialect;

    sql_drop_cached_checkpoint(db);
    if (!dialect->begin(db, true, error))
        return false;

    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
        "UPDATE {schema}_runners SET checkpoint_number = checkpoint_number + 1 WHERE " MINE
        " AND epoch = {epoch} RETURNING checkpoint_number, pruned_at, lost_table, "
        "coalesce(has_erasures, (SELECT min(account_id) FROM {schema}_erased)), must_purge",
        NULL);
    const json_t *runner = json_array_get(rows, 0);

    if (!runner)
        return rows && fail_as_fenced(db, error);
    if (sql_cell(runner, 2))
        return error_set(error, ERROR_TRANSIENT, "table_dropped",
                         "the table of stream \"%s\" was dropped and made again",
                         sql_cell(runner, 2));
    if (sql_number(runner, 0) <= db->commits) {
        error_set(error, ERROR_TRANSIENT, "destination_restored",
                  "the destination has lost commits of this run, as if it was restored");
        return error_hint(error, "the next run resumes from the destination's checkpoint");
    }
    *commit = (struct commit){.db = db,
                              .retry_ms = commit->retry_ms,
                              .fatal_tries = commit->fatal_tries,
                              .number = sql_number(runner, 0),
                              .pruned_at = sql_number(runner, 1),
                              .has_erasures = sql_cell(runner, 3) != NULL};
    if (!db->erasure.was_checked) {
        db->erasure.is_pending = commit->has_erasures;
        db->erasure.must_purge |= sql_cell(runner, 4) != NULL;
    }
    db->erasure.was_checked = true;
    return !expects_refusals || !dialect->check_at_once ||
           sql_execute(db, dialect->check_at_once, error);
}

bool commit_begin_upkeep(struct sql_destination *db, struct error *error)
{
    double since = 0;

    while (!commit_begin(&(struct commit){.db = db}, true, error) || !savepoint_begin(db, error)) {
        sql_end_transaction(db, false, error);
        if (!sql_wait_for_lock(db, &since, error))
            return false;
    }
    return true;
}
