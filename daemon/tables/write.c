/* Applying a batch. */
#include "tables/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

/* Removes the rows that `match` pairs with the list: `t` is the row and `k` the element. */
static bool remove_rows(struct tables *tables, const char *stream, const char *match,
                        const struct buffer *list, struct error *error)
{
    AUTO_FREE char *pattern = xasprintf(
        tables_keep_deleted(tables)
            ? "UPDATE {table} AS t SET _deleted_at = {time}, _synced_at = CURRENT_TIMESTAMP "
              "FROM {list} WHERE {live} AND t._account_id = k.account_id AND %s"
            : "DELETE FROM {table} WHERE (id, _account_id) IN (SELECT t.id, t._account_id "
              "FROM {list} CROSS JOIN {table} AS t WHERE t._account_id = k.account_id AND %s)",
        match);
    return tables_run(tables, stream, error, pattern, list->data);
}

static bool write_stream(struct tables *tables, const struct batch_stream *part,
                         struct error *error)
{
    static const char raise_sets[] =
        "INSERT INTO {schema}_child_sets AS s SELECT {stream}, account_id, id, stamp FROM {list} "
        "WHERE true ON CONFLICT (stream, account_id, parent_id) "
        "DO UPDATE SET stamp = excluded.stamp "
        "WHERE excluded.stamp > s.stamp OR s.stamp > {ceiling}";
    static const char raise_tombstones[] =
        "INSERT INTO {schema}_tombstones AS s SELECT {stream}, account_id, id, stamp FROM {list} "
        "WHERE coalesce((SELECT {trusted_stamp} FROM {table} AS t WHERE t.id = k.id "
        "AND t._account_id = k.account_id), k.stamp) <= k.stamp "
        "ON CONFLICT (stream, account_id, id) DO UPDATE SET stamp = excluded.stamp "
        "WHERE excluded.stamp > s.stamp OR s.stamp > {ceiling}";
    static const char store_marks[] =
        "INSERT INTO {schema}_marks "
        "SELECT {pipeline}, {account}, {stream}, account_id, id, note, stamp FROM {list} "
        "WHERE true ON CONFLICT (pipeline_id, source_account_id, stream, account_id, id) "
        "DO UPDATE SET verdict = excluded.verdict, stamp = excluded.stamp "
        "WHERE excluded.verdict <> 'same'";
    const char *name = part->stream->name;
    AUTO_BUFFER struct buffer sets = {0};
    AUTO_BUFFER struct buffer deletes = {0};
    AUTO_BUFFER struct buffer marks = {0};

    for (size_t i = 0; i < part->set_count; i++)
        sql_list_add(&sets, part->sets[i]->account_id, part->sets[i]->parent_id,
                     part->sets[i]->stamp, NULL);
    for (size_t i = 0; i < part->delete_count; i++)
        sql_list_add(&deletes, part->deletes[i]->account_id, part->deletes[i]->id,
                     part->deletes[i]->stamp, NULL);
    for (size_t i = 0; i < part->mark_count; i++)
        sql_list_add(&marks, part->marks[i]->account_id, part->marks[i]->id, part->marks[i]->stamp,
                     part->marks[i]->verdict);
    bool ok =
        (!sets.size || tables_run(tables, name, error, raise_sets, sets.data)) &&
        (!part->record_count || tables->dialect->upsert(tables, part, error)) &&
        (!deletes.size || (tables_run(tables, name, error, raise_tombstones, deletes.data) &&
                           remove_rows(tables, name, "t.id = k.id AND {trusted_stamp} <= k.stamp",
                                       &deletes, error))) &&
        (!sets.size || remove_rows(tables, name, "{parent} = k.id AND {trusted_stamp} < k.stamp",
                                   &sets, error)) &&
        (!marks.size || tables_run(tables, name, error, store_marks, marks.data));
    return ok || error_prefix(error, "stream \"%s\"", name);
}

/* Claims each account that the batch changes, and finds the lowest stamp that it leaves behind. */
static bool claim_batch(struct tables *tables, const struct batch *batch, int64_t number,
                        int64_t *lowest, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    size_t count = 0;
    bool has_connected = false;

    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];
        AUTO_JSON json_t *accounts = json_object();
        const char *account_id;
        json_t *value;

        for (size_t j = 0; j < part->record_count; j++)
            json_object_set_new(accounts, part->records[j]->account_id, json_true());
        for (size_t j = 0; j < part->delete_count; j++) {
            json_object_set_new(accounts, part->deletes[j]->account_id, json_true());
            *lowest = MIN(*lowest, part->deletes[j]->stamp);
        }
        for (size_t j = 0; j < part->set_count; j++) {
            json_object_set_new(accounts, part->sets[j]->account_id, json_true());
            *lowest = MIN(*lowest, part->sets[j]->stamp);
        }
        json_object_foreach (accounts, account_id, value) {
            sql_list_add(&list, account_id, part->stream->name, number, NULL);
            has_connected |= !text_equal(account_id, tables->request->owner.account_id);
        }
        count += json_object_size(accounts);
    }
    return (!count || tables_claim(tables, &list, count, error)) &&
           (!has_connected || tables_admit_accounts(tables, &list, error));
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
        "DELETE FROM {schema}_owed WHERE " MINE " AND account_id IN (SELECT id FROM {list})",
    };
    bool ok = true;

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

static bool apply(struct tables *tables, const struct batch *batch, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "UPDATE {schema}_runners SET checkpoint_number = checkpoint_number + 1 WHERE " MINE
        " AND epoch = {epoch} RETURNING checkpoint_number, pruned_at, lost_table",
        NULL);
    const json_t *runner = json_array_get(rows, 0);
    int64_t lowest = INT64_MAX;

    tables->ceiling = batch->ceiling;
    if (!runner)
        return rows && tables_fenced(tables, error);
    if (sql_cell(runner, 2))
        return error_set(error, ERROR_PASSING, "table_dropped",
                         "the table of stream \"%s\" was dropped and made again",
                         sql_cell(runner, 2));
    if (sql_number(runner, 0) <= tables->commits) {
        error_set(error, ERROR_PASSING, "destination_restored",
                  "the destination has lost commits of this run, as if it was restored");
        return error_hint(error, "the next run goes on from what it holds");
    }
    bool ok = claim_batch(tables, batch, sql_number(runner, 0), &lowest, error);
    for (size_t i = 0; ok && i < batch->stream_count; i++)
        ok = write_stream(tables, &batch->streams[i], error);
    if (ok && lowest != INT64_MAX && lowest > sql_number(runner, 1) + DAY)
        ok = prune(tables, lowest, error);
    return ok && write_checkpoint(tables, batch->checkpoint, error);
}

bool tables_write(void *handle, const struct batch *batch, struct error *error)
{
    struct tables *tables = handle;

    return tables_finish_counted(
        tables, 1, tables->dialect->begin(tables, true, error) && apply(tables, batch, error),
        error);
}

bool tables_clear_marks(void *handle, struct error *error)
{
    struct tables *tables = handle;

    return tables_finish_counted(
        tables, 1,
        tables->dialect->begin(tables, true, error) && apply(tables, &(struct batch){0}, error) &&
            tables_run(tables, NULL, error, "DELETE FROM {schema}_marks WHERE " MINE, NULL),
        error);
}
