/* Querying many tables at once, so that one that is locked or unreadable does not stop the rest. */
#include "sql/private.h"

#include "common/json.h"

enum { TABLES_IN_STATEMENT = 200 }; /* SQLite unites at most 500 selects */

struct table_query {
    struct sql_destination *db;
    const json_t *asked;
    const char **names; /* the keys of `asked` */
    const char *columns;
    json_t *found;
};

static json_t *query_tables(const struct table_query *query, size_t first, size_t count,
                            struct error *error)
{
    AUTO_FREE char *head =
        sql_expand(query->db, NULL, "WITH asked AS MATERIALIZED (SELECT * FROM {list}) ");
    AUTO_BUFFER struct buffer sql = {0};
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = first; i < first + count; i++) {
        const char *name = query->names[i];
        AUTO_FREE char *columns = sql_expand(query->db, name, query->columns);

        sql_list_add(&list, json_text(query->asked, name), name, (int64_t)i, NULL);
        buffer_printf(&sql, "%sSELECT k.id, %s FROM asked AS k WHERE k.stamp = %zu",
                      i == first ? head : " UNION ALL ", columns, i);
    }
    return sql_query_expanded(query->db, sql.data, list.data, error);
}

/* Queries many tables in one statement. On a table error, bisects to find the table at fault. */
static bool query_range(const struct table_query *query, size_t first, size_t count,
                        struct error *error)
{
    if (count <= TABLES_IN_STATEMENT) {
        if (!savepoint_begin(query->db, error))
            return false;

        AUTO_JSON json_t *rows = query_tables(query, first, count, error);
        json_t *row;
        size_t i;

        if (!savepoint_end(query->db, rows, error))
            return false;
        json_array_foreach (rows, i, row)
            json_object_set(query->found, sql_cell(row, 0), row);
        if (rows || count == 1)
            return true;
    }
    return query_range(query, first, count / 2, error) &&
           query_range(query, first + count / 2, count - count / 2, error);
}

json_t *sql_query_each_table(struct sql_destination *db, const json_t *asked, const char *columns,
                             struct error *error)
{
    AUTO_FREE const char **names = xcalloc(json_object_size(asked), sizeof *names);
    AUTO_JSON json_t *found = json_object();
    const char *name;
    size_t count = 0;
    json_t *unused;

    json_object_foreach ((json_t *)asked, name, unused)
        names[count++] = name;
    return !count || query_range(&(struct table_query){db, asked, names, columns, found}, 0, count,
                                 error)
               ? json_incref(found)
               : NULL;
}

json_t *sql_list_tables(struct sql_destination *db, const char *account_id, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error, db->dialect->list_tables, db->schema_name, NULL);
    json_t *row, *all = rows ? json_object() : NULL;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set_new(all, sql_cell(row, 0), json_string(account_id));
    return all;
}
