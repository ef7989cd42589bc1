/* Applying a batch. */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

json_t *part_accounts(const struct batch_stream *part)
{
    json_t *accounts = json_object();

    for (size_t i = 0; i < part->record_count; i++)
        json_object_set_new(accounts, part->records[i]->account_id, json_true());
    for (size_t i = 0; i < part->delete_count; i++)
        json_object_set_new(accounts, part->deletes[i]->account_id, json_true());
    for (size_t i = 0; i < part->set_count; i++)
        json_object_set_new(accounts, part->sets[i]->account_id, json_true());
    return accounts;
}

static bool claim_parts(struct commit *commit, const struct batch_stream *parts, size_t part_count,
                        struct error *error)
{
    struct tables *tables = commit->tables;
    AUTO_BUFFER struct buffer list = {0};
    size_t count = 0;
    bool has_connected = false;

    for (size_t i = 0; i < part_count; i++) {
        AUTO_JSON json_t *accounts = part_accounts(&parts[i]);
        const char *account_id;
        json_t *value;

        json_object_foreach (accounts, account_id, value) {
            sql_list_add(&list, account_id, parts[i].stream->name, commit->number, NULL);
            has_connected |= !text_equal(account_id, tables->request->owner.account_id);
        }
        count += json_object_size(accounts);
    }
    return (!count || tables_claim(tables, &list, count, error)) &&
           (!has_connected || tables_admit_accounts(tables, &list, error));
}

bool commit_claims(struct commit *commit, const struct batch_stream *part, struct error *error)
{
    return claim_parts(commit, part, 1, error);
}

/* Of the tombstones and sets that the batch leaves behind; INT64_MAX if there are none. */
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

static bool prune(struct tables *tables, int64_t now, struct error *error)
{
    struct sql_digits limit = sql_digits(now - STAMPS_KEPT);

    return tables_run(tables, NULL, error, "DELETE FROM {schema}_tombstones WHERE " EXPIRED,
                      limit.text) &&
           tables_run(tables, NULL, error, "DELETE FROM {schema}_child_sets WHERE " EXPIRED,
                      limit.text) &&
           tables_run(tables, NULL, error,
                      "UPDATE {schema}_runners SET pruned_at = CAST($1 AS bigint) WHERE " MINE,
                      sql_digits(now).text);
}

/* `accounts` lists the connected accounts that the pipeline no longer follows. */
static bool release_accounts(struct tables *tables, const struct buffer *accounts,
                             struct error *error)
{
    static const char *const statements[] = {
        "DELETE FROM {schema}_pipelines WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
        "DELETE FROM {schema}_parked WHERE " MINE " AND key IN (SELECT '@' || id FROM {list})",
        "DELETE FROM {schema}_owed WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
    };
    bool ok = true;

    tables->owed_is_stale |= accounts->size > 0;
    for (size_t i = 0; ok && accounts->size && i < COUNT_OF(statements); i++)
        ok = tables_run(tables, NULL, error, statements[i], accounts->data);
    return ok;
}

static bool write_checkpoint(struct tables *tables, const json_t *changes, struct error *error)
{
    AUTO_BUFFER struct buffer stored = {0};
    AUTO_BUFFER struct buffer removed = {0};
    AUTO_BUFFER struct buffer released = {0};
    const char *key;
    json_t *state;

    json_object_foreach ((json_t *)changes, key, state) {
        AUTO_FREE char *text = json_compact(state);
        sql_list_add(json_is_null(state) ? &removed : &stored, NULL, key, 0, text);
        if (json_is_null(state) && *key == '@' &&
            !text_equal(key + 1, tables->request->owner.account_id))
            sql_list_add(&released, NULL, key + 1, 0, NULL);
    }
    return release_accounts(tables, &released, error) &&
           (!removed.size || tables_run(tables, NULL, error,
                                        "DELETE FROM {schema}_checkpoints WHERE " MINE
                                        " AND key IN (SELECT id FROM {list})",
                                        removed.data)) &&
           (!stored.size ||
            tables_run(tables, NULL, error,
                       "INSERT INTO {schema}_checkpoints "
                       "SELECT {pipeline}, {account}, id, note FROM {list} "
                       "WHERE true ON CONFLICT (pipeline_id, source_account_id, key) "
                       "DO UPDATE SET state = excluded.state",
                       stored.data));
}

bool commit_begin(struct commit *commit, bool expects_refusals, struct error *error)
{
    struct tables *tables = commit->tables;
    const struct dialect *dialect = tables->dialect;

    if (!dialect->begin(tables, true, error))
        return false;

    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "UPDATE {schema}_runners SET checkpoint_number = checkpoint_number + 1 WHERE " MINE
        " AND epoch = {epoch} RETURNING checkpoint_number, pruned_at, lost_table",
        NULL);
    const json_t *runner = json_array_get(rows, 0);

    if (!runner)
        return rows && tables_fenced(tables, error);
    if (sql_cell(runner, 2))
        return error_set(error, ERROR_TRANSIENT, "table_dropped",
                         "the table of stream \"%s\" was dropped and made again",
                         sql_cell(runner, 2));
    if (sql_number(runner, 0) <= tables->commits) {
        error_set(error, ERROR_TRANSIENT, "destination_restored",
                  "the destination has lost commits of this run, as if it was restored");
        return error_hint(error, "the next run goes on from what it holds");
    }
    *commit = (struct commit){.tables = tables,
                              .retry_ms = commit->retry_ms,
                              .fatal_tries = commit->fatal_tries,
                              .number = sql_number(runner, 0),
                              .pruned_at = sql_number(runner, 1)};
    return !expects_refusals || !dialect->check_at_once ||
           dialect->execute(tables, dialect->check_at_once, error);
}

static bool write_part(struct commit *commit, const struct batch_stream *part,
                       bool expects_refusals, struct error *error)
{
    bool has_changes = part->record_count || part->delete_count || part->set_count;
    bool ok = !has_changes ||
              (expects_refusals ? commit_around_refusals : commit_rows)(commit, part, error);

    return (ok && commit_marks(commit, part, error)) ||
           error_prefix(error, "stream \"%s\"", part->stream->name);
}

static bool apply(struct commit *commit, const struct batch *batch, bool expects_refusals,
                  struct error *error)
{
    struct tables *tables = commit->tables;
    int64_t lowest = lowest_stamp(batch);
    bool ok = emptied_watch(tables, error) &&
              (expects_refusals || claim_parts(commit, batch->streams, batch->stream_count, error));

    tables->ceiling = batch->ceiling;
    for (size_t i = 0; ok && i < batch->stream_count; i++)
        ok = write_part(commit, &batch->streams[i], expects_refusals, error);
    if (ok && lowest != INT64_MAX && lowest > commit->pruned_at + DAY)
        ok = prune(tables, lowest, error);
    return ok && write_checkpoint(tables, batch->checkpoint, error);
}

/* Savepoints cost round trips, so a batch is first written without, unless a stream of it owes. */
bool commit_batch(struct commit *commit, const struct batch *batch, struct error *error)
{
    struct tables *tables = commit->tables;
    AUTO_JSON json_t *fatal_tries = json_object();
    bool expects_refusals = false;

    commit->fatal_tries = fatal_tries;
    for (size_t i = 0; i < batch->stream_count; i++)
        expects_refusals |= tables_owes(tables, batch->streams[i].stream->name);
    for (;; expects_refusals = true) {
        size_t known = json_object_size(fatal_tries);

        if (!commit_begin(commit, expects_refusals, error))
            return tables_finish(tables, false, error);
        if (tables_finish_counted(tables, 1, apply(commit, batch, expects_refusals, error), error))
            return true;
        if (expects_refusals ? json_object_size(fatal_tries) == known
                             : !batch->stream_count || !is_fault_of_table(error))
            return false;
    }
}

bool tables_write(void *handle, const struct batch *batch, struct error *error)
{
    struct tables *tables = handle;

    return owed_refresh(tables, error) &&
           commit_batch(&(struct commit){.tables = tables}, batch, error);
}

bool tables_clear_marks(void *handle, struct error *error)
{
    struct tables *tables = handle;

    return tables_finish_counted(
        tables, 1,
        commit_begin(&(struct commit){.tables = tables}, false, error) &&
            tables_run(tables, NULL, error, "DELETE FROM {schema}_marks WHERE " MINE, NULL),
        error);
}
