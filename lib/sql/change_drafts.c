/*
 * Finding the changes that a transaction adds to `_changes`. Before rows are written, their present
 * state goes to `_change_drafts`. At the commit, each draft is compared with its row, so the feed
 * has what happened to the table, whatever rule or trigger decided that. No draft is ever
 * committed.
 */
#include "sql/changes.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#define LIVE_ROW(key)                                                                              \
    "FROM {table} AS t WHERE t.id = " key ".id AND t._account_id = " key ".account_id AND {live}"
#define ROW_DATA "CAST(t._raw_data AS {json_type})"

/* Returns whether any of the records is of a load, and so is left out. */
static bool list_keys(const struct record **records, size_t count, struct buffer *list)
{
    bool has_load = false;

    for (size_t i = 0; i < count; i++) {
        has_load |= records[i]->is_load;
        if (!records[i]->is_load)
            sql_list_add(list, records[i]->account_id, records[i]->id, records[i]->stamp, NULL);
    }
    return has_load;
}

/* A key that is written twice in a transaction keeps its first draft. */
static bool add_drafts(struct sql_destination *db, const char *stream, const char *selection,
                       const struct buffer *list, struct error *error)
{
    AUTO_FREE char *pattern = xasprintf("INSERT INTO {schema}_change_drafts SELECT {draft_key}, "
                                        "{stream}, %s ON CONFLICT DO NOTHING",
                                        selection);

    return !list->size || sql_run(db, stream, error, pattern, list->data);
}

bool changes_draft(struct sql_destination *db, int64_t commit_number,
                   const struct batch_stream *part, const struct buffer *sets, bool *has_gap,
                   struct error *error)
{
    const char *name = part->stream->name;
    AUTO_BUFFER struct buffer keys = {0};

    *has_gap = list_keys(part->records, part->record_count, &keys);
    *has_gap |= list_keys(part->deletes, part->delete_count, &keys);
    /* A key of its own keeps a transaction from reading past the dead drafts of earlier ones. */
    db->draft_key = (int64_t)(text_hash(text_hash((uint64_t)commit_number, db->pipeline_id),
                                        db->request->owner.account_id) >>
                              1);
    return add_drafts(db, name,
                      "k.account_id, k.id, k.stamp, (SELECT " ROW_DATA
                      " " LIVE_ROW("k") ") FROM {list} WHERE true",
                      &keys, error) &&
           add_drafts(db, name, "t._account_id, t.id, k.stamp, " ROW_DATA " " OLDER_CHILDREN, sets,
                      error);
}

#define OWN_DRAFTS "FROM {schema}_change_drafts AS d WHERE d.draft_key = {draft_key}"
#define STREAM_DRAFTS OWN_DRAFTS " AND d.stream = {stream_text}"

/* clang-format off */
static const char DROP_UNCHANGED[] =
    "DELETE " STREAM_DRAFTS " AND coalesce((SELECT coalesce(" CONTENT_OF(ROW_DATA) " = "
    CONTENT_OF("d.previous") ", false) " LIVE_ROW("d") "), d.previous IS NULL);\n";

static const char TAKE_NUMBERS[] =
    "UPDATE {schema}_change_counter SET seq = seq + (SELECT count(*) " OWN_DRAFTS ") "
    "WHERE EXISTS (SELECT 1 " OWN_DRAFTS ");\n";

/* The counter is at the last of the transaction's numbers, and each stream takes the lowest left. */
static const char PUBLISH[] =
    "INSERT INTO {schema}_changes (seq, changed_at, stream, account_id, id, op, data, previous) "
    "SELECT (SELECT seq FROM {schema}_change_counter) - (SELECT count(*) " OWN_DRAFTS ") + place, "
    TIME_OF("{now} / 1e6") ", stream, account_id, id, CASE WHEN data IS NULL THEN 'delete' "
    "WHEN previous IS NULL THEN 'insert' ELSE 'update' END, data, previous "
    "FROM (SELECT row_number() OVER (ORDER BY d.stamp, d.id, d.account_id) AS place, d.*, "
    "(SELECT " ROW_DATA " " LIVE_ROW("d") ") AS data " STREAM_DRAFTS ") AS numbered;\n"
    "DELETE " STREAM_DRAFTS ";\n";
/* clang-format on */

static void add_for_each_stream(const struct sql_destination *db, const char *pattern,
                                struct buffer *sql)
{
    const char *name;
    json_t *unused;

    json_object_foreach (db->drafted, name, unused)
        sql_add_expanded(db, name, pattern, sql);
}

void changes_add_comparison(const struct sql_destination *db, struct buffer *sql)
{
    add_for_each_stream(db, DROP_UNCHANGED, sql);
    if (db->dialect->notify && json_object_size(db->drafted)) {
        buffer_add_text(sql, db->dialect->notify);
        sql_add_expanded(db, NULL, " WHERE EXISTS (SELECT 1 " OWN_DRAFTS ");\n", sql);
    }
}

void changes_add_publication(const struct sql_destination *db, struct buffer *sql)
{
    if (json_object_size(db->drafted))
        sql_add_expanded(db, NULL, TAKE_NUMBERS, sql);
    add_for_each_stream(db, PUBLISH, sql);
}
