/*
 * Noticing a table that someone has emptied. For each stream, the owner's claim names one account
 * that had rows at the last commit. If that account has none now, the stream is loaded again.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"

enum { LOOK_SECONDS = 5 };

static bool fail_as_emptied(const char *stream, struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "table_dropped", "the table of stream \"%s\" was emptied",
              stream);
    return error_hint(error, "the next run loads it again");
}

/* A new row would hide the loss, so this comes before each write. */
bool emptied_check(struct tables *tables, const char *stream, bool *has_rows, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, stream, error,
        "SELECT account_with_rows, " HAS_ROWS_OF("p.account_with_rows") " " OWN_CLAIM_AS_P, NULL);
    const json_t *row = json_array_get(rows, 0);

    *has_rows = sql_cell(row, 0);
    return rows && (!*has_rows || sql_cell(row, 1) || fail_as_emptied(stream, error));
}

bool emptied_note_rows(struct tables *tables, const char *stream, struct error *error)
{
    return tables_run(tables, stream, error,
                      "UPDATE {schema}_pipelines AS p SET account_with_rows = "
                      "(" ACCOUNTS_WITH_ROWS " ORDER BY account_id LIMIT 1) WHERE " OWN_CLAIM
                      " AND " HAS_ROWS_OF("p.account_with_rows") " IS NULL",
                      NULL);
}

/* The names of the emptied streams. A table that is locked is left for the next look. */
static json_t *find_emptied(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT stream, account_with_rows FROM {schema}_pipelines "
                     "WHERE account_id = {account} AND account_with_rows IS NOT NULL AND " MINE,
                     NULL);
    AUTO_JSON json_t *asked = json_object();
    const char *name;
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (catalog_find(tables->request->catalog, sql_cell(row, 0)))
            json_object_set(asked, sql_cell(row, 0), json_array_get(row, 1));

    AUTO_JSON json_t *found =
        rows ? tables_probe(tables, asked, HAS_ROWS_OF("k.account_id"), error) : NULL;
    json_t *emptied = found ? json_array() : NULL;

    json_object_foreach (asked, name, row) {
        const json_t *answer = json_object_get(found, name);

        tables_note_lock(tables, name, !answer);
        if (answer && !sql_cell(answer, 1))
            json_array_append_new(emptied, json_string(name));
    }
    tables->next_look = clock_monotonic() + LOOK_SECONDS;
    return emptied;
}

bool emptied_watch(struct tables *tables, struct error *error)
{
    if (clock_monotonic() < tables->next_look)
        return true;

    AUTO_JSON json_t *emptied = find_emptied(tables, error);

    return emptied && (!json_array_size(emptied) ||
                       fail_as_emptied(json_string_value(json_array_get(emptied, 0)), error));
}

bool emptied_forget(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *emptied = find_emptied(tables, error);
    AUTO_BUFFER struct buffer list = {0};
    const json_t *name;
    size_t i;

    json_array_foreach (emptied, i, name) {
        sink_log(tables->request->sink, LOG_WARN,
                 "the table of stream \"%s\" was emptied, and is loaded again",
                 json_string_value(name));
        sql_list_add(&list, NULL, json_string_value(name), 0, NULL);
    }
    if (!list.size)
        return emptied;
    return tables_forget_loads(tables, &list, error) &&
           tables_run(tables, NULL, error,
                      "UPDATE {schema}_pipelines SET account_with_rows = NULL "
                      "WHERE account_id = {account} AND " MINE " AND " LISTED_STREAM,
                      list.data);
}
