/*
 * Which table is a stream's. It has the stream's name, unless Stripe's Sync Engine has left one
 * under the plural name. `_tables` records that choice when the table is taken over.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

/* As CREATE TABLE AS makes it from one of syncd's. An engine's key is generated in Postgres. */
static bool is_users_copy(const json_t *table_schema)
{
    return table_column_type(table_schema, "id") && !table_generates(table_schema, "id") &&
           table_has_column(table_schema, "_synced_at") && !table_has_engine_stamp(table_schema) &&
           !json_object_get(table_schema, "fields");
}

enum engine_layout table_engine_layout(const json_t *table_schema)
{
    if (!table_has_column(table_schema, "id"))
        return LAYOUT_OTHER;
    if (!table_has_column(table_schema, "_raw_data"))
        return table_has_column(table_schema, "object") &&
                       table_has_column(table_schema, "last_synced_at")
                   ? LAYOUT_TYPED
                   : LAYOUT_OTHER;
    if (!table_has_column(table_schema, "_updated_at"))
        return LAYOUT_OTHER;
    if (table_has_column(table_schema, "_account_id"))
        return is_users_copy(table_schema) ? LAYOUT_OTHER : LAYOUT_DOCUMENTS;
    /* The package's `accounts` holds the accounts of its keys, and not the connected ones. */
    return table_has_column(table_schema, "_last_synced_at") &&
                   !table_has_column(table_schema, "api_key_hashes")
               ? LAYOUT_ONE_ACCOUNT
               : LAYOUT_OTHER;
}

bool table_has_engine_stamp(const json_t *table_schema)
{
    return table_has_column(table_schema, "_last_synced_at") ||
           table_has_column(table_schema, "last_synced_at");
}

const char *sql_stream_of_table(const struct sql_destination *db, const char *table)
{
    const char *stream;
    json_t *name;

    json_object_foreach (db->table_names, stream, name)
        if (text_equal(json_string_value(name), table))
            return stream;
    return table;
}

struct sql_name plural_name(const char *stream)
{
    AUTO_FREE char *name = xasprintf("%ss", stream);

    return sql_name(name);
}

bool is_plural_name(const char *table)
{
    return strlen(table) > 1 && table[strlen(table) - 1] == 's';
}

bool is_replaced_name(const char *table)
{
    return text_equal(strrchr(table, '_'), REPLACED_SUFFIX);
}

/* The packages fill `tax_ids` from customers' events. Later engines list the account's own. */
char *engine_stream_of(const char *table, const json_t *table_schema)
{
    if (is_replaced_name(table))
        return xstrndup(table, strlen(table) - strlen(REPLACED_SUFFIX));
    if (text_equal(table, "tax_ids") && !table_generates(table_schema, "_account_id") &&
        table_has_engine_stamp(table_schema))
        return xstrdup("customer_tax_id");
    return xstrndup(table, strlen(table) - is_plural_name(table));
}

json_t *engine_tables_list(struct sql_destination *db, struct error *error)
{
    return sql_query(db, NULL, error, db->dialect->list_engine_tables ?: db->dialect->list_tables,
                     db->schema_name, NULL);
}

bool table_holds_synced_rows(const json_t *table_schema)
{
    return table_has_column(table_schema, "_raw_data") &&
           table_has_column(table_schema, "_account_id");
}

/*
 * Whether the stream would go to `plural`, the schema of an engine's table or NULL. 0.1.0 made its
 * own table beside such a one. An engine that has made both has itself left the plural one.
 */
static bool would_take(const struct sql_destination *db, const struct stream *stream,
                       const json_t *plural)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    /* Only Stripe's streams have an `object`. Another source's `user` and `users` are unrelated. */
    if (!json_at(stream->entry, "stream.metadata.object") ||
        json_object_get(db->table_names, stream->name))
        return false;
    return !table_holds_synced_rows(table_schema) ||
           (db->prefers_plural && db->dialect->list_dependents && table_has_engine_stamp(plural) &&
            !table_has_engine_stamp(table_schema));
}

static void choose_plural(struct sql_destination *db, const struct catalog *catalog,
                          const char *table)
{
    const json_t *table_schema = json_object_get(db->table_schemas, table);
    AUTO_FREE char *name = engine_stream_of(table, table_schema);
    const struct stream *stream = catalog_find(catalog, name);

    if (stream && would_take(db, stream, table_schema) && !catalog_find(catalog, table) &&
        table_engine_layout(table_schema) != LAYOUT_OTHER &&
        !json_object_get(table_schema, "fields"))
        json_object_set_new(db->table_names, name, json_string(table));
}

bool table_names_resolve(struct sql_destination *db, const struct catalog *catalog,
                         struct error *error)
{
    AUTO_JSON json_t *found = NULL;
    AUTO_BUFFER struct buffer list = {0};
    const char *stream;
    json_t *each;
    size_t i;

    for (i = 0; !found && i < catalog->count; i++) {
        const json_t *plural = sql_table_schema(db, plural_name(catalog->streams[i].name).text);

        if (would_take(db, &catalog->streams[i], plural) &&
            !(found = engine_tables_list(db, error)))
            return false;
    }
    json_object_foreach (db->table_names, stream, each)
        sql_list_add(&list, NULL, json_string_value(each), 0, NULL);
    json_array_foreach (found, i, each)
        if (is_plural_name(sql_cell(each, 0)))
            sql_list_add(&list, NULL, sql_cell(each, 0), 0, NULL);
    if (list.size &&
        !(sql_table_schema(db, "_tables") ? layout_reload_all : sql_describe)(db, &list, error))
        return false;
    json_array_foreach (found, i, each)
        choose_plural(db, catalog, sql_cell(each, 0));
    return true;
}
