/* The statements that apply one stream's part of a batch. */
#include "sql/changes.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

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

bool commit_claim_parts(struct commit *commit, const struct batch_stream *parts, size_t part_count,
                        struct error *error)
{
    struct sql_destination *db = commit->db;
    AUTO_BUFFER struct buffer list = {0};
    size_t count = 0;
    bool has_connected = false;

    for (size_t i = 0; i < part_count; i++) {
        AUTO_JSON json_t *accounts = part_accounts(&parts[i]);
        const char *account_id;
        json_t *value;

        json_object_foreach (accounts, account_id, value) {
            sql_list_add(&list, account_id, parts[i].stream->name, commit->number, NULL);
            has_connected |= !text_equal(account_id, db->request->owner.account_id);
        }
        count += json_object_size(accounts);
    }
    return (!count || sql_claim(db, &list, count, error)) &&
           (!has_connected || sql_check_new_accounts(db, &list, error));
}

/* Removes the rows that `match` pairs with the list: `t` is the row and `k` the element. */
static bool remove_rows(struct sql_destination *db, const char *stream, const char *match,
                        const struct buffer *list, struct error *error)
{
    /* The Sync Engine keeps the rows of a table with this flag, and users' keys may point at them.
     */
    bool has_flag = table_resets(sql_table_schema(db, stream), "deleted");
    AUTO_FREE char *pattern =
        db->keeps_deleted || has_flag
            ? xasprintf(
                  "UPDATE {table} AS t SET _deleted_at = {time}, _synced_at = CURRENT_TIMESTAMP%s "
                  "FROM {list} WHERE {live} AND t._account_id = k.account_id AND %s",
                  has_flag ? ", deleted = true" : "", match)
            : xasprintf(
                  "DELETE FROM {table} WHERE (id, _account_id) IN (SELECT t.id, t._account_id "
                  "FROM {list} CROSS JOIN {table} AS t WHERE t._account_id = k.account_id AND %s)",
                  match);

    return sql_run(db, stream, error, pattern, list->data);
}

/*
 * Runs a statement that stores tombstones or set stamps. For a part with no records, the statement
 * also returns the witness, which saves truncation_check its round trip.
 */
static bool raise_stamps(struct sql_destination *db, const struct batch_stream *part,
                         const char *statement, const struct buffer *list, json_t **witness,
                         struct error *error)
{
    if (!list->size)
        return true;

    AUTO_FREE char *pattern =
        xasprintf("%s%s", statement, *witness || part->record_count ? "" : " RETURNING " WITNESS);
    AUTO_JSON json_t *rows = sql_query(db, part->stream->name, error, pattern, list->data, NULL);

    *witness = *witness ?: json_incref(json_array_get(rows, 0));
    return rows;
}

/* Whether the part may add the table's first row, or remove the witness row. */
static bool may_change_witness(const struct batch_stream *part, const json_t *witness)
{
    const char *id = sql_cell(witness, WITNESS_ID);

    if (!id)
        return part->record_count;
    for (size_t i = 0; i < part->delete_count; i++)
        if (text_equal(part->deletes[i]->id, id))
            return true;
    for (size_t i = 0; i < part->set_count; i++)
        if (text_equal(part->sets[i]->parent_id, sql_cell(witness, WITNESS_PARENT)))
            return true;
    /* A record can move the row to another parent, whose set then removes it. */
    for (size_t i = 0; part->set_count && i < part->record_count; i++)
        if (text_equal(part->records[i]->id, id))
            return true;
    return false;
}

static void note_gaps(struct sql_destination *db, const struct batch_stream *part)
{
    for (size_t i = 0; i < part->record_count; i++)
        changes_note_account_gap(db, part->stream->name, part->records[i]->account_id);
    for (size_t i = 0; i < part->delete_count; i++)
        changes_note_account_gap(db, part->stream->name, part->deletes[i]->account_id);
    for (size_t i = 0; i < part->set_count; i++)
        changes_note_account_gap(db, part->stream->name, part->sets[i]->account_id);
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
    struct sql_destination *db = commit->db;
    const char *name = part->stream->name;
    AUTO_BUFFER struct buffer sets = {0};
    AUTO_BUFFER struct buffer deletes = {0};
    /* A child whose new version is owed still belongs to its parent's set. */
    const char *left_out =
        commit->has_set_aside || sql_owes(db, name)
            ? "{parent} = k.id AND {trusted_stamp} < k.stamp AND coalesce(" OWED_VERSION
              ", 0) < k.stamp"
            : "{parent} = k.id AND {trusted_stamp} < k.stamp";
    AUTO_JSON json_t *witness = NULL;

    for (size_t i = 0; i < part->set_count; i++)
        sql_list_add(&sets, part->sets[i]->account_id, part->sets[i]->parent_id,
                     part->sets[i]->stamp, NULL);
    for (size_t i = 0; i < part->delete_count; i++)
        sql_list_add(&deletes, part->deletes[i]->account_id, part->deletes[i]->id,
                     part->deletes[i]->stamp, NULL);

    if (!raise_stamps(db, part, raise_sets, &sets, &witness, error) ||
        !raise_stamps(db, part, raise_tombstones, &deletes, &witness, error) ||
        !truncation_check(db, name, &witness, error))
        return false;

    AUTO_JSON json_t *children = history_prepare(db, part, &sets, error);
    bool has_gap = true;
    bool ok = children &&
              (!db->has_feed || changes_draft(db, commit->number, part, &sets, &has_gap, error)) &&
              (!part->record_count || db->dialect->upsert(db, part, error)) &&
              (!deletes.size || remove_rows(db, name, "t.id = k.id AND {trusted_stamp} <= k.stamp",
                                            &deletes, error)) &&
              (!sets.size || remove_rows(db, name, left_out, &sets, error)) &&
              (!may_change_witness(part, witness) || truncation_update_witness(db, name, error)) &&
              history_record(db, part, children, error);

    /* After a refusal the savepoint has taken the drafts with it, and the table may be locked. */
    if (ok && db->has_feed)
        json_object_set_new(db->drafted, name, json_true());
    if (ok && has_gap)
        note_gaps(db, part);
    return ok;
}
