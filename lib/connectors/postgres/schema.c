#include "connectors/postgres/schema.h"

#include "common/json.h"

bool postgres_find_schema(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT to_regnamespace('" DEFAULT_SCHEMA "') FROM pg_class AS c "
                  "WHERE relnamespace = to_regnamespace('public') AND " IS_SYNCED_TABLE " LIMIT 1",
                  NULL);
    enum presence in_public = COPY_ABSENT, in_default = COPY_ABSENT;

    if (!json_array_size(rows))
        return rows;
    sql_use_schema(db, "public");
    /* A connection check has no pipeline, so it uses whichever schema is more likely. */
    if (!db->pipeline_id)
        in_public = sql_cell(json_array_get(rows, 0), 0) ? COPY_ABSENT : COPY_RECORDED;
    else if (!sql_find_copy(db, &in_public, error))
        return false;
    if (in_public == COPY_RECORDED)
        return true;
    sql_use_schema(db, DEFAULT_SCHEMA);
    if (in_public == COPY_ABSENT)
        return true;
    if (!sql_find_copy(db, &in_default, error))
        return false;
    if (in_default != COPY_RECORDED)
        sql_use_schema(db, "public");
    return true;
}
