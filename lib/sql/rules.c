/* The statements that apply one stream's part of a batch. */
#include "sql/private.h"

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

bool commit_rows(struct commit *commit, const struct batch_stream *part, struct error *error)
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
    struct tables *tables = commit->tables;
    const char *name = part->stream->name;
    AUTO_BUFFER struct buffer sets = {0};
    AUTO_BUFFER struct buffer deletes = {0};
    /* A child whose new version is owed is still in its parent's set. */
    const char *left_out =
        commit->has_set_aside || tables_owes(tables, name)
            ? "{parent} = k.id AND {trusted_stamp} < k.stamp AND coalesce(" OWED_VERSION
              ", 0) < k.stamp"
            : "{parent} = k.id AND {trusted_stamp} < k.stamp";
    bool had_rows;

    for (size_t i = 0; i < part->set_count; i++)
        sql_list_add(&sets, part->sets[i]->account_id, part->sets[i]->parent_id,
                     part->sets[i]->stamp, NULL);
    for (size_t i = 0; i < part->delete_count; i++)
        sql_list_add(&deletes, part->deletes[i]->account_id, part->deletes[i]->id,
                     part->deletes[i]->stamp, NULL);

    bool ok =
        emptied_check(tables, name, &had_rows, error) &&
        (!sets.size || tables_run(tables, name, error, raise_sets, sets.data)) &&
        (!part->record_count || tables->dialect->upsert(tables, part, error)) &&
        (!deletes.size || (tables_run(tables, name, error, raise_tombstones, deletes.data) &&
                           remove_rows(tables, name, "t.id = k.id AND {trusted_stamp} <= k.stamp",
                                       &deletes, error))) &&
        (!sets.size || remove_rows(tables, name, left_out, &sets, error));
    bool may_differ = had_rows ? deletes.size || sets.size : part->record_count > 0;

    return ok && (!may_differ || emptied_note_rows(tables, name, error));
}

bool commit_marks(struct commit *commit, const struct batch_stream *part, struct error *error)
{
    static const char store_marks[] =
        "INSERT INTO {schema}_marks "
        "SELECT {pipeline}, {account}, {stream}, account_id, id, note, stamp FROM {list} "
        "WHERE true ON CONFLICT (pipeline_id, source_account_id, stream, account_id, id) "
        "DO UPDATE SET verdict = excluded.verdict, stamp = excluded.stamp "
        "WHERE excluded.verdict <> 'same'";
    AUTO_BUFFER struct buffer marks = {0};

    for (size_t i = 0; i < part->mark_count; i++)
        sql_list_add(&marks, part->marks[i]->account_id, part->marks[i]->id, part->marks[i]->stamp,
                     part->marks[i]->verdict);
    return !marks.size ||
           tables_run(commit->tables, part->stream->name, error, store_marks, marks.data);
}
