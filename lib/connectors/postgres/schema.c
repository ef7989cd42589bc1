#include "connectors/postgres/schema.h"

#include "common/json.h"

bool postgres_find_schema(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "SELECT to_regnamespace('" DEFAULT_SCHEMA "') FROM pg_class AS c "
        "WHERE relnamespace = to_regnamespace('public') AND " IS_SYNCED_TABLE " LIMIT 1",
        NULL);
    enum presence in_public = COPY_ABSENT, in_default = COPY_ABSENT;

    if (!json_array_size(rows))
        return rows;
    tables_use_schema(tables, "public");
    /* A check of the connection knows no pipeline, so it looks at the likelier schema. */
    if (!tables->pipeline_id)
        in_public = sql_cell(json_array_get(rows, 0), 0) ? COPY_ABSENT : COPY_RECORDED;
    else if (!tables_find_copy(tables, &in_public, error))
        return false;
    if (in_public == COPY_RECORDED)
        return true;
    tables_use_schema(tables, DEFAULT_SCHEMA);
    if (in_public == COPY_ABSENT)
        return true;
    if (!tables_find_copy(tables, &in_default, error))
        return false;
    if (in_default != COPY_RECORDED)
        tables_use_schema(tables, "public");
    return true;
}
