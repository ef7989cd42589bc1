/* Reading checkpoints and rows back. */
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/json_scan.h"

/* Parses a row of key and state. NULL if it has no state, or one that is not JSON. */
static json_t *state_in(const json_t *row)
{
    return json_loads(sql_cell(row, 1) ?: "", JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

json_t *sql_read_checkpoint(void *handle, struct error *error)
{
    struct sql_destination *db = handle;
    /* A sample reads bookkeeping that may not have been upgraded. */
    const char *pattern = table_has_column(sql_table_schema(db, "_checkpoints"), "is_deferred")
                              ? "SELECT key, state FROM {schema}_checkpoints WHERE " LOADED_STATES
                              : "SELECT key, state FROM {schema}_checkpoints WHERE " MINE;
    AUTO_JSON json_t *rows =
        json_incref(db->checkpoint_rows)
            ?: sql_fetch(db, NULL, error, pattern, (const char *[SQL_OWN_VALUES]){NULL});
    AUTO_JSON json_t *checkpoint = rows ? json_object() : NULL;
    const json_t *row;
    size_t i;

    sql_drop_cached_checkpoint(db);
    json_array_foreach (rows, i, row) {
        json_t *state = state_in(row);
        if (!state) {
            error_set(error, ERROR_BLOCKED, "bad_checkpoint", "checkpoint \"%s\" is not JSON",
                      sql_cell(row, 0));
            error_hint(error, "delete its row from _checkpoints, and its stream is loaded again");
            return NULL;
        }
        json_object_set_new(checkpoint, sql_cell(row, 0), state);
    }
    return json_incref(checkpoint);
}

json_t *sql_read_states(void *handle, const struct state_query *query, struct error *error)
{
    /* As a join, this could be planned as a scan of all the states. */
    static const char by_key[] = "SELECT id, (SELECT state FROM {schema}_checkpoints WHERE " MINE
                                 " AND key = k.id) FROM {list}";
    static const char page[] = "SELECT key, state FROM {schema}_checkpoints WHERE " MINE
                               " AND is_deferred IS NOT NULL AND key > $1 "
                               "ORDER BY key LIMIT CAST($2 AS bigint)";
    struct sql_digits limit = sql_digits((int64_t)query->limit);
    AUTO_BUFFER struct buffer list = {0};
    const json_t *each;
    size_t i;

    json_array_foreach (query->keys, i, each)
        sql_list_add(&list, NULL, json_string_value(each), 0, NULL);

    AUTO_JSON json_t *rows =
        query->keys ? sql_fetch(handle, NULL, error, by_key,
                                (const char *[SQL_OWN_VALUES]){list.size ? list.data : "[]"})
                    : sql_fetch(handle, NULL, error, page,
                                (const char *[SQL_OWN_VALUES]){query->after_key, limit.text});
    json_t *states = rows ? json_object() : NULL;

    json_array_foreach (rows, i, each)
        json_object_set_new(states, sql_cell(each, 0), state_in(each) ?: json_null());
    return states;
}

/* Postgres prints JSON with spaces, and a person may have put anything into a SQLite row. */
static void minify(struct buffer *to, const char *json)
{
    buffer_add_text(to, json);
    if (scan_minify(to->data, &to->size))
        return;
    buffer_truncate(to, 0);
    buffer_add_text(to, "{}");
}

/* Rows that a fill has yet to reach are not judged, since it will mend them. */
static char *damage_condition(const struct sql_destination *db, const char *stream)
{
    AUTO_FREE char *differ = sql_fields_differ(db, stream, stream);

    return xasprintf("%s AND NOT EXISTS (SELECT 1 FROM {schema}_tables WHERE name = $2 "
                     "AND (t.id, t._account_id) > (fill_id, fill_account))",
                     differ);
}

/* A table restored from a dump can have a row and its tombstone. The row wins. */
bool sql_read_rows(void *handle, const struct stream *stream, const char *account_id,
                   const json_t *ids, row_visitor *visit, void *context, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const json_t *row;
    size_t i;

    json_array_foreach (ids, i, row)
        sql_list_add(&list, account_id, json_string_value(row), 0, stream->name);
    AUTO_FREE char *is_damaged = damage_condition(handle, stream->name);
    AUTO_FREE char *pattern = xasprintf(
        "SELECT t.id, {stamp}, {parent}, CAST(t._raw_data AS text), CASE WHEN %s THEN 1 END "
        "FROM {list} CROSS JOIN {table} AS t "
        "WHERE t.id = k.id AND t._account_id = k.account_id AND {live} UNION ALL "
        "SELECT s.id, s.stamp, NULL, NULL, NULL FROM {list} CROSS JOIN {schema}_tombstones AS s "
        "WHERE s.stream = k.note AND s.account_id = k.account_id AND s.id = k.id "
        "AND (SELECT 1 FROM {table} AS t "
        "WHERE t.id = k.id AND t._account_id = k.account_id AND {live}) IS NULL",
        is_damaged);
    AUTO_JSON json_t *rows =
        sql_fetch(handle, stream->name, error, pattern,
                  (const char *[SQL_OWN_VALUES]){list.size ? list.data : "[]",
                                                 sql_table_name(handle, stream->name).text});

    json_array_foreach (rows, i, row) {
        AUTO_BUFFER struct buffer data = {0};
        if (sql_cell(row, 3))
            minify(&data, sql_cell(row, 3));
        visit(context, &(struct record){stream, account_id, sql_cell(row, 0), sql_cell(row, 2),
                                        sql_number(row, 1), !data.data, data.data, data.size,
                                        .is_damaged = sql_cell(row, 4)});
    }
    return rows;
}

bool sql_read_set(void *handle, struct child_set *set, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_fetch(handle, set->stream->name, error,
                  "SELECT stamp FROM {schema}_child_sets WHERE stream = {stream} "
                  "AND account_id = $1 AND parent_id = $2",
                  (const char *[SQL_OWN_VALUES]){set->account_id, set->parent_id});

    set->stamp = sql_number(json_array_get(rows, 0), 0);
    return rows;
}
