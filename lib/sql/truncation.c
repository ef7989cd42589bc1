/*
 * Noticing a table that someone has emptied. For each stream, the owner's claim names a witness: an
 * account that had rows at the last commit. If it has none now, the stream is loaded again.
 */
#include "sql/changes.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"

enum { CHECK_SECONDS = 5 };

static bool fail_as_emptied(const char *stream, struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "table_dropped", "the table of stream \"%s\" was emptied",
              stream);
    return error_hint(error, "the next run loads it again");
}

bool truncation_check(struct sql_destination *db, const char *stream, json_t **witness,
                      struct error *error)
{
    if (!*witness) {
        AUTO_JSON json_t *rows = sql_query(db, stream, error, "SELECT " WITNESS, NULL);

        *witness = json_incref(json_array_get(rows, 0));
    }
    return *witness && layout_follow(db, stream, sql_cell(*witness, WITNESS_LAYOUT), error) &&
           (!sql_cell(*witness, WITNESS_ACCOUNT) || sql_cell(*witness, WITNESS_ID) ||
            fail_as_emptied(stream, error));
}

bool truncation_update_witness(struct sql_destination *db, const char *stream, struct error *error)
{
    return sql_run(db, stream, error,
                   "UPDATE {schema}_pipelines AS p SET account_with_rows = "
                   "(" ACCOUNTS_WITH_ROWS " ORDER BY account_id LIMIT 1) WHERE " OWN_CLAIM
                   " AND " HAS_ROWS_OF("p.account_with_rows") " IS NULL",
                   NULL);
}

/*
 * `accounts` has the witness account of each stream to check. Returns the names of the emptied
 * streams. A locked table is left for the next check.
 */
static json_t *find_emptied(struct sql_destination *db, json_t *accounts, struct error *error)
{
    AUTO_JSON json_t *found =
        sql_query_each_table(db, accounts, HAS_ROWS_OF("k.account_id"), error);
    json_t *emptied = found ? json_array() : NULL;
    const char *name;
    json_t *unused;

    json_object_foreach (accounts, name, unused) {
        const json_t *answer = json_object_get(found, name);

        sql_note_lock(db, name, !answer);
        if (answer && !sql_cell(answer, 1))
            json_array_append_new(emptied, json_string(name));
    }
    db->next_truncation_check = clock_monotonic() + CHECK_SECONDS;
    return emptied;
}

bool truncation_watch(struct sql_destination *db, struct error *error)
{
    if (clock_monotonic() < db->next_truncation_check)
        return true;

    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT stream, account_with_rows FROM {schema}_pipelines "
                  "WHERE account_id = {account} AND account_with_rows IS NOT NULL AND " MINE,
                  NULL);
    AUTO_JSON json_t *accounts = json_object();
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (catalog_find(db->request->catalog, sql_cell(row, 0)))
            json_object_set(accounts, sql_cell(row, 0), json_array_get(row, 1));

    AUTO_JSON json_t *emptied = rows ? find_emptied(db, accounts, error) : NULL;

    return emptied && (!json_array_size(emptied) ||
                       fail_as_emptied(json_string_value(json_array_get(emptied, 0)), error));
}

bool truncation_note_made_tables(struct sql_destination *db, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const char *name;
    json_t *is_made_here;

    json_object_foreach (db->lost, name, is_made_here) {
        if (json_is_false(is_made_here))
            continue;
        sql_list_add(&list, NULL, name, 0, NULL);
        changes_note_gap(db, name);
    }
    return !list.size ||
           (status_withdraw(db, &list, true, error) && history_restart_passes(db, &list, error));
}

static bool count_losses(struct sql_destination *db, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "UPDATE {schema}_pipelines SET " NOTE_LOSS "WHERE account_id = {account} "
                  "AND " MINE " AND " LISTED_STREAM " RETURNING stream, was_emptied",
                  list->data, NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set(db->emptied, sql_cell(row, 0), json_array_get(row, 1));
    return rows;
}

bool truncation_reset_streams(struct sql_destination *db, json_t *claims, struct error *error)
{
    AUTO_JSON json_t *accounts = json_object();
    const char *stream;
    json_t *claim;

    json_object_foreach (claims, stream, claim) {
        if (sql_cell(claim, CLAIM_ACCOUNT_WITH_ROWS) && catalog_find(db->request->catalog, stream))
            json_object_set(accounts, stream, json_array_get(claim, CLAIM_ACCOUNT_WITH_ROWS));
        if (sql_cell(claim, CLAIM_WAS_EMPTIED))
            json_object_set(db->emptied, stream, json_array_get(claim, CLAIM_WAS_EMPTIED));
    }

    json_object_update(db->filled, accounts);

    AUTO_JSON json_t *emptied = find_emptied(db, accounts, error);
    AUTO_BUFFER struct buffer list = {0};
    const json_t *name;
    size_t i;

    json_array_foreach (emptied, i, name) {
        sink_log(db->request->sink, LOG_WARN,
                 "the table of stream \"%s\" was emptied, and is loaded again",
                 json_string_value(name));
        sql_list_add(&list, NULL, json_string_value(name), 0, NULL);
        json_object_set_new(db->lost, json_string_value(name), json_true());
        changes_note_gap(db, json_string_value(name));
    }
    if (!list.size)
        return emptied;
    return sql_reset_streams(db, &list, error) && count_losses(db, &list, error);
}

bool sql_has_lost_rows(void *handle, const char *stream)
{
    const struct sql_destination *db = handle;

    return json_object_get(db->lost, stream);
}

bool sql_was_emptied(void *handle, const char *stream)
{
    const struct sql_destination *db = handle;

    return json_object_get(db->emptied, stream);
}

bool sql_began_empty(void *handle, const char *stream)
{
    const struct sql_destination *db = handle;

    return !json_object_get(db->filled, stream) || json_object_get(db->lost, stream);
}

json_t *sql_read_losses(void *handle)
{
    const struct sql_destination *db = handle;

    return json_pack("{ss? so}", "id", db->destination_id, "losses", json_deep_copy(db->emptied));
}
