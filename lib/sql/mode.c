/*
 * Keeps an account's test and live rows apart. Both modes have the same account id, so a re-list
 * with the other mode's key would delete every row.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

/* What some rows of the account say; one that is live counts for more than the rest. */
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
static bool compare_modes(const struct tables *tables, const char *account_id, const char *stored,
                          struct error *error)
{
    const char *mode = tables->request->owner.mode;

    if (!stored || !mode || text_equal(stored, mode))
        return true;
    /* With this code, a caller that has not identified its account does so, and asks again. */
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

/* Rows of (stream, mode, whether it is claimed). */
static json_t *read_recorded(struct tables *tables, struct error *error)
{
    if (!tables_shape(tables, "_copies"))
        return json_array();
    return tables_query(tables, NULL, error,
                        *tables->request->owner.account_id
                            ? "SELECT stream, mode, (SELECT 1 FROM {schema}_pipelines AS p "
                              "WHERE p.account_id = c.account_id AND p.stream = c.stream) "
                              "FROM {schema}_copies AS c "
                              "WHERE account_id = {account} AND mode IS NOT NULL"
                            : "SELECT min(stream), mode, 1 FROM {schema}_copies "
                              "WHERE mode IS NOT NULL GROUP BY mode",
                        NULL);
}

/* Without the evidence of a table that is to be written, its rows could be lost. */
static bool check_all_read(const struct tables *tables, const json_t *asked, const json_t *found,
                           struct error *error)
{
    const struct catalog *catalog = tables->request->catalog;

    for (size_t i = 0; catalog && i < catalog->count; i++) {
        struct sql_name table = sql_name(catalog->streams[i].name);

        if (json_object_get(asked, table.text) && !json_object_get(found, table.text))
            return error_prefix(error, "cannot tell the mode of the rows in \"%s\"", table.text);
    }
    return true;
}

/* For a copy that no pipeline follows, or that was made before modes were recorded. */
static bool check_rows(struct tables *tables, const json_t *recorded, struct error *error)
{
    const char *account_id = tables->request->owner.account_id, *name, *stored = NULL;
    AUTO_JSON json_t *asked = tables_list_all(tables, account_id, error);
    AUTO_JSON json_t *found =
        asked
            ? tables_probe(tables, asked,
                           *account_id ? EVIDENCE("_account_id = k.account_id") : EVIDENCE("true"),
                           error)
            : NULL;
    int64_t strongest = NO_ROWS;
    json_t *row;
    size_t i;

    if (!found)
        return false;
    json_array_foreach (recorded, i, row)
        if (sql_cell(json_object_get(found, sql_name(sql_cell(row, 0)).text), 1))
            stored = sql_cell(row, 1);
    json_object_foreach (found, name, row)
        strongest = MAX(strongest, sql_number(row, 1));
    stored = stored ? stored : mode_of(strongest);
    return stored ? compare_modes(tables, account_id, stored, error)
                  : check_all_read(tables, asked, found, error);
}

bool tables_check_mode(struct tables *tables, struct error *error)
{
    const struct owner *owner = &tables->request->owner;

    if (!owner->mode)
        return true;

    AUTO_JSON json_t *recorded = read_recorded(tables, error);
    bool is_claimed = false;
    const json_t *row;
    size_t i;

    json_array_foreach (recorded, i, row) {
        if (sql_cell(row, 2) && !compare_modes(tables, owner->account_id, sql_cell(row, 1), error))
            return false;
        is_claimed |= sql_cell(row, 2) != NULL;
    }
    return recorded && (is_claimed || check_rows(tables, recorded, error));
}

static bool admit_account(struct tables *tables, const char *account_id, const char *stream,
                          struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, stream, error,
        "SELECT " EVIDENCE("_account_id = $1") ", (SELECT min(mode) FROM {schema}_copies AS c "
                                               "JOIN {schema}_pipelines AS p USING (account_id, "
                                               "stream, pipeline_id, source_account_id) "
                                               "WHERE account_id = $1)",
        account_id, NULL);
    const json_t *row = json_array_get(rows, 0);

    return rows &&
           compare_modes(tables, account_id,
                         sql_cell(row, 1) ? sql_cell(row, 1) : mode_of(sql_number(row, 0)), error);
}

bool tables_admit_accounts(struct tables *tables, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT account_id, id FROM {list} WHERE (SELECT 1 FROM {schema}_copies AS c "
                     "WHERE c.account_id = k.account_id AND c.stream = k.id AND " MINE
                     " AND coalesce(mode, '') = coalesce($2, '')) IS NULL",
                     list->data, tables->request->owner.mode, NULL);
    AUTO_BUFFER struct buffer admitted = {0};
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (!admit_account(tables, sql_cell(row, 0), sql_cell(row, 1), error))
            return false;
        sql_list_add(&admitted, sql_cell(row, 0), sql_cell(row, 1), 0, NULL);
    }
    return rows && (!admitted.size || tables_record_copies(tables, &admitted, error));
}
