/* Committing a batch: its rows, its checkpoint, and the pruning of old tombstones. */
#include "sql/changes.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

/* The lowest stamp of the batch's deletes and sets; INT64_MAX if it has none. */
static int64_t lowest_stamp(const struct batch *batch)
{
    int64_t lowest = INT64_MAX;

    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];

        for (size_t j = 0; j < part->delete_count; j++)
            lowest = MIN(lowest, part->deletes[j]->stamp);
        for (size_t j = 0; j < part->set_count; j++)
            lowest = MIN(lowest, part->sets[j]->stamp);
    }
    return lowest;
}

#define EXPIRED                                                                                    \
    "stamp < CAST($1 AS bigint) AND (account_id, stream) IN (SELECT account_id, stream FROM "      \
    "{schema}_pipelines WHERE " MINE ")"

static bool prune(struct sql_destination *db, int64_t now, struct error *error)
{
    struct sql_digits limit = sql_digits(now - STAMPS_KEPT);

    return sql_run(db, NULL, error, "DELETE FROM {schema}_tombstones WHERE " EXPIRED, limit.text) &&
           sql_run(db, NULL, error, "DELETE FROM {schema}_child_sets WHERE " EXPIRED, limit.text) &&
           sql_run(db, NULL, error,
                   "UPDATE {schema}_runners SET pruned_at = CAST($1 AS bigint) WHERE " MINE,
                   sql_digits(now).text);
}

/* `accounts` lists the connected accounts that the pipeline no longer follows. */
static bool release_accounts(struct sql_destination *db, const struct buffer *accounts,
                             struct error *error)
{
    static const char *const statements[] = {
        "DELETE FROM {schema}_pipelines WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
        "DELETE FROM {schema}_parked WHERE " MINE " AND key IN (SELECT '@' || id FROM {list})",
        "DELETE FROM {schema}_owed WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
        "DELETE FROM {schema}_listed WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
        "DELETE FROM {schema}_account_status WHERE " MINE
        " AND account_id IN (SELECT id FROM {list})",
    };

    db->owed_is_stale |= accounts->size > 0;
    return !accounts->size ||
           sql_run_all(db, NULL, error, statements, COUNT_OF(statements), accounts->data);
}

static bool write_checkpoint(struct sql_destination *db, const struct batch *batch,
                             struct error *error)
{
    AUTO_BUFFER struct buffer stored = {0};
    AUTO_BUFFER struct buffer removed = {0};
    AUTO_BUFFER struct buffer released = {0};
    const char *key;
    json_t *state;

    json_object_foreach ((json_t *)batch->checkpoint, key, state) {
        AUTO_FREE char *text = json_compact(state);
        bool is_deferred = batch->deferred_prefix && text_starts_with(key, batch->deferred_prefix);

        sql_list_add(json_is_null(state) ? &removed : &stored, NULL, key, is_deferred, text);
        if (json_is_null(state) && *key == '@' &&
            !text_equal(key + 1, db->request->owner.account_id))
            sql_list_add(&released, NULL, key + 1, 0, NULL);
    }
    return release_accounts(db, &released, error) &&
           (!removed.size || sql_run(db, NULL, error,
                                     "DELETE FROM {schema}_checkpoints WHERE " MINE
                                     " AND key IN (SELECT id FROM {list})",
                                     removed.data)) &&
           (!stored.size || sql_run(db, NULL, error,
                                    "INSERT INTO {schema}_checkpoints "
                                    "(pipeline_id, source_account_id, key, state, is_deferred) "
                                    "SELECT {pipeline}, {account}, id, note, "
                                    "CASE stamp WHEN 1 THEN 'yes' END FROM {list} "
                                    "WHERE true ON CONFLICT (pipeline_id, source_account_id, key) "
                                    "DO UPDATE SET state = excluded.state, "
                                    "is_deferred = excluded.is_deferred",
                                    stored.data));
}

static bool write_part(struct commit *commit, const struct batch_stream *part,
                       bool expects_refusals, struct error *error)
{
    bool has_changes = part->record_count || part->delete_count || part->set_count;
    bool ok = !has_changes ||
              (expects_refusals ? commit_around_refusals : commit_rows)(commit, part, error);

    return (ok && commit_findings(commit, part, error)) ||
           error_prefix(error, "stream \"%s\"", part->stream->name);
}

static bool apply(struct commit *commit, const struct batch *batch, bool expects_refusals,
                  struct error *error)
{
    struct sql_destination *db = commit->db;
    int64_t lowest = lowest_stamp(batch);
    bool ok = truncation_watch(db, error) &&
              (expects_refusals ||
               commit_claim_parts(commit, batch->streams, batch->stream_count, error));

    db->ceiling = batch->ceiling;
    for (size_t i = 0; ok && i < batch->stream_count; i++)
        ok = write_part(commit, &batch->streams[i], expects_refusals, error);
    if (ok && lowest != INT64_MAX && lowest > commit->pruned_at + DAY)
        ok = prune(db, lowest, error);
    status_add_update(db, batch->statuses, &db->last_statements);
    return ok && write_checkpoint(db, batch, error);
}

/* Savepoints cost round trips, so a batch is first tried without, unless a stream owes changes. */
bool commit_batch(struct commit *commit, const struct batch *batch, struct error *error)
{
    struct sql_destination *db = commit->db;
    AUTO_JSON json_t *fatal_tries = json_object();
    bool expects_refusals = false;

    commit->fatal_tries = fatal_tries;
    for (size_t i = 0; i < batch->stream_count; i++)
        expects_refusals |= sql_owes(db, batch->streams[i].stream->name);
    for (double since = 0;;) {
        size_t known = json_object_size(fatal_tries);
        AUTO_ARENA struct arena arena = {0};
        bool has_begun = commit_begin(commit, expects_refusals, error);
        const struct batch *allowed =
            has_begun ? erased_filter_batch(commit, batch, &arena, error) : NULL;

        if (sql_end_counted(db, 1, allowed && apply(commit, allowed, expects_refusals, error),
                            error))
            return true;
        if (sql_wait_for_lock(db, &since, error))
            continue;
        if (!has_begun || (expects_refusals ? json_object_size(fatal_tries) == known
                                            : !batch->stream_count || !is_table_error(error)))
            return false;
        expects_refusals = true;
        since = 0;
    }
}

bool sql_write(void *handle, const struct batch *batch, struct error *error)
{
    struct sql_destination *db = handle;
    const char *name;
    json_t *status;

    if (!owed_refresh(db, error) || !commit_batch(&(struct commit){.db = db}, batch, error))
        return false;
    json_object_foreach (json_object_get(batch->statuses, db->request->owner.account_id), name,
                         status)
        if (stream_status_through(status) && !sql_owes(db, name))
            history_note_loaded(db, name);
    changes_watch_age(db);
    return true;
}
