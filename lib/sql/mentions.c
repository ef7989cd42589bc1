/* Finding the rows whose data mentions any of some ids. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>

/* JSON and LIKE each have their escapes, so an unusual character matches anything. */
static void add_pattern(struct buffer *list, const char *id)
{
    AUTO_FREE char *pattern = xasprintf("%%\"%s\"%%", id);

    for (size_t i = 0; id[i]; i++)
        if (!isalnum((unsigned char)id[i]) && id[i] != '_')
            pattern[i + 2] = '%';
    sql_list_add(list, "", "", 0, pattern);
}

/* Rows that do not match are returned too, so that each call reads a bounded part of the table. */
json_t *sql_rows_mentioning(struct sql_destination *db, const struct stale_query *query,
                            struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_FREE char *pattern = xasprintf(
        "SELECT r.id, r.parent, (SELECT 1 FROM {list} WHERE r.data LIKE k.note LIMIT 1) "
        "FROM (SELECT t.id, {parent} AS parent, CAST(t._raw_data AS text) AS data FROM {table} AS "
        "t "
        "WHERE t._account_id = $2 AND t.id > $3 AND {stamp} < CAST($4 AS bigint) AND {live} "
        "ORDER BY 1 LIMIT %zu) AS r ORDER BY 1",
        query->limit);
    json_t *row;
    size_t i;

    json_array_foreach (query->mentions, i, row)
        add_pattern(&list, json_is_string(row) ? json_string_value(row) : "");

    AUTO_JSON json_t *rows =
        sql_fetch(db, query->stream->name, error, pattern,
                  (const char *[SQL_OWN_VALUES]){list.size ? list.data : "[]", query->account_id,
                                                 query->after_id, sql_digits(query->before).text});
    json_t *result = rows ? json_array() : NULL;

    json_array_foreach (rows, i, row)
        json_array_append_new(result,
                              json_pack("{ss ss? sb}", "id", sql_cell(row, 0), "parent_id",
                                        sql_cell(row, 1), "mentions", sql_cell(row, 2) != NULL));
    return result;
}
