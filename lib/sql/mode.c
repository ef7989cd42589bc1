/*
 * Keeps an account's test and live rows apart. Both modes have the same account id, so a re-list
 * with the other mode's key would delete every row.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

/* The `enum evidence` of up to 100 rows, from their `livemode`. A live row outweighs the rest. */
#define EVIDENCE(condition)                                                                        \
    "(SELECT max(CASE CAST(_raw_data -> 'livemode' AS text) WHEN 'true' THEN 3 WHEN 'false' THEN " \
    "2 ELSE 1 END) FROM (SELECT _raw_data FROM {table} WHERE " condition                           \
    " ORDER BY id LIMIT 100) AS sampled)"

enum evidence { NO_ROWS, SILENT_ROWS, TEST_ROWS, LIVE_ROWS };

static const char *mode_of(int64_t evidence)
{
    return evidence == LIVE_ROWS ? "live" : evidence == TEST_ROWS ? "test" : NULL;
}

/* `stored` is NULL if the account's rows have no mode. */
static bool compare_modes(const struct sql_destination *db, const char *account_id,
                          const char *stored, struct error *error)
{
    const char *mode = db->request->owner.mode;

    if (!stored || !mode || text_equal(stored, mode))
        return true;
    /* On this code, a caller that does not know its account yet finds it out and asks again. */
    if (!*account_id)
        return error_set(error, ERROR_BLOCKED, "stream_owned",
                         "the destination holds an account's %s mode rows", stored);
    error_set(error, ERROR_BLOCKED, "mode_mismatch",
              "the destination holds the %s mode rows of account \"%s\", and the key is of %s mode",
              stored, account_id, mode);
    return error_hint(error,
                      "use a %s key, or give %s mode another schema or file. To replace the copy, "
                      "first delete its pipeline with --drop-data, or drop the schema or file",
                      stored, mode);
}

json_t *sql_read_modes(struct sql_destination *db, struct error *error)
{
    if (!sql_table_schema(db, "_copies"))
        return json_array();
    return sql_query(db, NULL, error,
                     *db->request->owner.account_id
                         ? "SELECT stream, mode, (SELECT 1 FROM {schema}_pipelines AS p "
                           "WHERE p.account_id = c.account_id AND p.stream = c.stream) "
                           "FROM {schema}_copies AS c "
                           "WHERE account_id = {account} AND mode IS NOT NULL"
                         : "SELECT min(stream), mode, 1 FROM {schema}_copies "
                           "WHERE mode IS NOT NULL GROUP BY mode",
                     NULL);
}

/*
 * Fails if a table that we will write could not be read, since its rows may be of the other mode.
 */
static bool check_all_read(const struct sql_destination *db, const json_t *asked,
                           const json_t *found, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;

    for (size_t i = 0; catalog && i < catalog->count; i++) {
        struct sql_name table = sql_table_name(db, catalog->streams[i].name);

        if (json_object_get(asked, table.text) && !json_object_get(found, table.text))
            return error_prefix(error, "cannot tell the mode of the rows in \"%s\"", table.text);
    }
    return true;
}

/* Takes the mode from the rows, for a copy that has no claim or no recorded mode. */
static bool check_rows(struct sql_destination *db, const json_t *recorded, struct error *error)
{
    const char *account_id = db->request->owner.account_id, *name, *stored = NULL;
    AUTO_JSON json_t *asked = sql_list_tables(db, account_id, error);
    AUTO_JSON json_t *found =
        asked ? sql_query_each_table(
                    db, asked,
                    *account_id ? EVIDENCE("_account_id = k.account_id") : EVIDENCE("true"), error)
              : NULL;
    int64_t strongest = NO_ROWS;
    json_t *row;
    size_t i;

    if (!found)
        return false;
    json_array_foreach (recorded, i, row)
        if (sql_cell(json_object_get(found, sql_table_name(db, sql_cell(row, 0)).text), 1))
            stored = sql_cell(row, 1);
    json_object_foreach (found, name, row)
        strongest = MAX(strongest, sql_number(row, 1));
    stored = stored ? stored : mode_of(strongest);
    return stored ? compare_modes(db, account_id, stored, error)
                  : check_all_read(db, asked, found, error);
}

bool sql_check_mode(struct sql_destination *db, struct error *error)
{
    const struct owner *owner = &db->request->owner;

    if (!owner->mode)
        return true;

    AUTO_JSON json_t *recorded = sql_read_modes(db, error);
    bool is_claimed = false;
    const json_t *row;
    size_t i;

    json_array_foreach (recorded, i, row) {
        if (sql_cell(row, 2) && !compare_modes(db, owner->account_id, sql_cell(row, 1), error))
            return false;
        is_claimed |= sql_cell(row, 2) != NULL;
    }
    return recorded && (is_claimed || check_rows(db, recorded, error));
}

bool sql_check_table_mode(struct sql_destination *db, const char *stream, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, stream, error, "SELECT " EVIDENCE("_account_id = {account}"), NULL);

    return rows && compare_modes(db, db->request->owner.account_id,
                                 mode_of(sql_number(json_array_get(rows, 0), 0)), error);
}

bool sql_record_copies(struct sql_destination *db, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
        "INSERT INTO {schema}_copies (account_id, stream, pipeline_id, source_account_id, mode) "
        "SELECT account_id, id, {pipeline}, {account}, $2 FROM {list} "
        "WHERE true ON CONFLICT (account_id, stream) DO UPDATE SET pipeline_id = {pipeline}, "
        "source_account_id = {account}, mode = excluded.mode",
        list->data, db->request->owner.mode, NULL);

    return rows;
}

static bool check_account_mode(struct sql_destination *db, const char *account_id,
                               const char *stream, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(
        db, stream, error,
        "SELECT " EVIDENCE("_account_id = $1") ", (SELECT min(mode) FROM {schema}_copies AS c "
                                               "JOIN {schema}_pipelines AS p USING (account_id, "
                                               "stream, pipeline_id, source_account_id) "
                                               "WHERE account_id = $1)",
        account_id, NULL);
    const json_t *row = json_array_get(rows, 0);

    return rows &&
           compare_modes(db, account_id,
                         sql_cell(row, 1) ? sql_cell(row, 1) : mode_of(sql_number(row, 0)), error);
}

bool sql_check_new_accounts(struct sql_destination *db, const struct buffer *list,
                            struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT account_id, id FROM {list} WHERE (SELECT 1 FROM {schema}_copies AS c "
                  "WHERE c.account_id = k.account_id AND c.stream = k.id AND " MINE
                  " AND coalesce(mode, '') = coalesce($2, '')) IS NULL",
                  list->data, db->request->owner.mode, NULL);
    AUTO_BUFFER struct buffer admitted = {0};
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (!check_account_mode(db, sql_cell(row, 0), sql_cell(row, 1), error))
            return false;
        sql_list_add(&admitted, sql_cell(row, 0), sql_cell(row, 1), 0, NULL);
    }
    return rows && (!admitted.size || sql_record_copies(db, &admitted, error));
}
