/* Reading checkpoints, rows and marks back. */
#include "sql/private.h"

#include "common/json.h"
#include "common/json_scan.h"

json_t *sql_read_checkpoint(void *handle, struct error *error)
{
    struct sql_destination *db = handle;
    AUTO_JSON json_t *rows =
        json_incref(db->checkpoint_rows)
            ?: sql_fetch(db, NULL, error, "SELECT key, state FROM {schema}_checkpoints WHERE " MINE,
                         (const char *[SQL_OWN_VALUES]){NULL});
    AUTO_JSON json_t *checkpoint = rows ? json_object() : NULL;
    const json_t *row;
    size_t i;

    sql_drop_cached_checkpoint(db);
    json_array_foreach (rows, i, row) {
        json_t *state = json_loads(sql_cell(row, 1), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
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

#define UNMARKED                                                                                   \
    "AND (SELECT 1 FROM {schema}_marks AS m WHERE " MINE                                           \
    " AND m.stream = {stream} AND m.account_id = $1 AND m.id = t.id) IS NULL "

/* An owed record is reported in place of its row, since it will replace that row. */
json_t *sql_stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    struct sql_destination *db = handle;

    if (query->mentions)
        return sql_rows_mentioning(db, query, error);

    const char *unmarked = query->unmarked ? UNMARKED : "";
    AUTO_FREE char *owed = xasprintf(
        "AND " OWED_VERSION " IS NULL UNION ALL SELECT t.id, t.parent_id FROM {schema}_owed AS t "
        "WHERE " MINE " AND stream = {stream} AND account_id = $1 AND t.id > $2 "
        "AND kind = 'record' AND long_id IS NULL AND stamp < CAST($3 AS bigint) %s",
        unmarked);
    AUTO_FREE char *pattern =
        xasprintf("SELECT t.id, {parent} FROM {table} AS t WHERE t._account_id = $1 AND t.id > $2 "
                  "AND {trusted_stamp} < CAST($3 AS bigint) AND {live} %s%s ORDER BY 1 LIMIT %zu",
                  unmarked, sql_owes(db, query->stream->name) ? owed : "", query->limit);

    db->ceiling = query->ceiling;

    AUTO_JSON json_t *rows =
        sql_fetch(handle, query->stream->name, error, pattern,
                  (const char *[SQL_OWN_VALUES]){query->account_id, query->after_id,
                                                 sql_digits(query->before).text});
    json_t *row, *result = rows ? json_array() : NULL;
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append_new(
            result, json_pack("{ss ss?}", "id", sql_cell(row, 0), "parent_id", sql_cell(row, 1)));
    return result;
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

/* A table restored from a dump can have a row and its tombstone. The row wins. */
bool sql_read_rows(void *handle, const struct stream *stream, const char *account_id,
                   const json_t *ids, row_visitor *visit, void *context, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const json_t *row;
    size_t i;

    json_array_foreach (ids, i, row)
        sql_list_add(&list, account_id, json_string_value(row), 0, stream->name);
    AUTO_JSON json_t *rows = sql_fetch(
        handle, stream->name, error,
        "SELECT t.id, {stamp}, {parent}, CAST(t._raw_data AS text) "
        "FROM {list} CROSS JOIN {table} AS t "
        "WHERE t.id = k.id AND t._account_id = k.account_id AND {live} UNION ALL "
        "SELECT s.id, s.stamp, NULL, NULL FROM {list} CROSS JOIN {schema}_tombstones AS s "
        "WHERE s.stream = k.note AND s.account_id = k.account_id AND s.id = k.id "
        "AND (SELECT 1 FROM {table} AS t "
        "WHERE t.id = k.id AND t._account_id = k.account_id AND {live}) IS NULL",
        (const char *[SQL_OWN_VALUES]){list.size ? list.data : "[]"});
    json_array_foreach (rows, i, row) {
        AUTO_BUFFER struct buffer data = {0};
        if (sql_cell(row, 3))
            minify(&data, sql_cell(row, 3));
        visit(context,
              &(struct record){stream, account_id, sql_cell(row, 0), sql_cell(row, 2),
                               sql_number(row, 1), !data.data, data.data, data.size, false, 0});
    }
    return rows;
}

json_t *sql_read_marks(void *handle, const struct stream *stream, const json_t *after, size_t limit,
                       struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_fetch(handle, stream->name, error,
                  "SELECT account_id, id, verdict, stamp FROM {schema}_marks WHERE " MINE
                  " AND stream = {stream} AND (account_id, id) > ($1, $2) AND verdict <> 'same' "
                  "ORDER BY account_id, id LIMIT CAST($3 AS bigint)",
                  (const char *[SQL_OWN_VALUES]){json_text_or(after, "account_id", ""),
                                                 json_text_or(after, "id", ""),
                                                 sql_digits((int64_t)limit).text});
    json_t *row, *result = rows ? json_array() : NULL;
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append_new(result, json_pack("{ss ss ss sI}", "account_id", sql_cell(row, 0),
                                                "id", sql_cell(row, 1), "verdict", sql_cell(row, 2),
                                                "stamp", (json_int_t)sql_number(row, 3)));
    return result;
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

bool sql_count_marks(void *handle, const struct stream *stream, int64_t *count, struct error *error)
{
    AUTO_JSON json_t *rows = sql_fetch(handle, stream->name, error,
                                       "SELECT count(*) FROM {schema}_marks WHERE " MINE
                                       " AND stream = {stream} AND verdict <> 'extra'",
                                       (const char *[SQL_OWN_VALUES]){NULL});

    *count = sql_number(json_array_get(rows, 0), 0);
    return rows;
}
