#include "connectors/postgres/schema.h"

#include "common/json.h"

const char postgres_engine_tables[] =
    "SELECT relname, nullif(names && '{last_synced_at,_last_synced_at}', false) FROM pg_class AS "
    "c, "
    "LATERAL (SELECT array_agg(attname::text) AS names FROM pg_attribute "
    "WHERE attrelid = c.oid AND attnum > 0) AS a "
    "WHERE relkind IN ('r', 'p') AND NOT relispartition AND left(relname, 1) <> '_' "
    "AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) "
    "AND (names @> '{id,_raw_data,_updated_at}' OR names @> '{id,object,last_synced_at}') "
    "ORDER BY 1";

/*
 * The engines' foreign keys would refuse a connected account's rows, and lines that arrive before
 * their session or price. Their trigger would overwrite the stamp. A primary key on `id` stays,
 * since users' foreign keys rest on it.
 */
const char postgres_engine_changes[] =
    "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', $1, conname) FROM pg_constraint "
    "WHERE conrelid = $1::regclass AND contype = 'f' AND conname::text IN "
    "('fk_' || $2 || '_account', 'checkout_session_line_items_price_fkey', "
    "'checkout_session_line_items_checkout_session_fkey') "
    "UNION ALL SELECT format('DROP TRIGGER %I ON %s', tgname, $1) FROM pg_trigger "
    "JOIN pg_proc AS p ON p.oid = tgfoid WHERE tgrelid = $1::regclass "
    "AND tgname = 'handle_updated_at' AND prosrc ~ '[[:<:]]_updated_at' "
    "UNION ALL SELECT format('CREATE UNIQUE INDEX ON %s (_account_id, id)', $1) "
    "WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = $1::regclass AND indisunique "
    "AND indimmediate AND indnatts = 2 AND " IS_USABLE_INDEX " AND (SELECT count(*) "
    "FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey) "
    "AND attname IN ('id', '_account_id')) = 2)";

/* Replacing a view would reset its options, such as `security_invoker`, so they are given again. */
const char postgres_dependents[] =
    "SELECT 'role ' || reader, format('GRANT SELECT ON %s TO %s', $1, reader) FROM pg_class, "
    "aclexplode(relacl) AS a, "
    "coalesce(CAST(nullif(a.grantee, 0)::regrole AS text), 'PUBLIC') AS reader "
    "WHERE oid = $1::regclass AND a.privilege_type = 'SELECT' AND a.grantee <> relowner "
    "UNION ALL SELECT 'view ' || v.oid::regclass, format('CREATE OR REPLACE VIEW %s %s AS %s', "
    "v.oid::regclass, 'WITH (' || array_to_string(v.reloptions, ', ') || ')', "
    "pg_get_viewdef(v.oid)) FROM pg_class AS v WHERE v.relkind IN ('v', 'm') AND v.oid IN "
    "(SELECT ev_class FROM pg_rewrite AS r JOIN pg_depend ON objid = r.oid "
    "WHERE classid = 'pg_rewrite'::regclass AND refobjid = $1::regclass)";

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
