/*
 * Taking over the tables of Stripe's Sync Engine in place. It is part of the transaction that
 * claims their streams, so a refusal for any reason leaves all of them as they were.
 */
#include "sql/adoption.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

static bool is_renamed(const struct sql_destination *db, const struct stream *stream)
{
    return json_object_get(db->table_names, stream->name);
}

static bool is_engines(const struct sql_destination *db, const struct stream *stream)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    return table_engine_layout(table_schema) != LAYOUT_OTHER &&
           (is_renamed(db, stream) || table_has_engine_stamp(table_schema));
}

/* An engine that names its tables in the singular has made them as syncd needs them. */
static bool needs_changes(const struct sql_destination *db, const struct stream *stream)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    return is_engines(db, stream) && !json_object_get(table_schema, "fields") &&
           (is_renamed(db, stream) ||
            (db->dialect->list_engine_changes && !table_generates(table_schema, "_account_id")));
}

/* As keys, the streams whose tables are an engine's, and are new to the owner's account. */
static json_t *find_new_streams(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    const char *holder = sql_table_schema(db, "_copies") ? "_copies" : "_pipelines";
    AUTO_JSON json_t *streams = json_object();

    for (size_t i = 0; i < catalog->count; i++)
        if (is_engines(db, &catalog->streams[i]))
            json_object_set_new(streams, catalog->streams[i].name, json_true());
    if (!json_object_size(streams) || !sql_table_schema(db, holder))
        return json_incref(streams);

    AUTO_JSON json_t *rows = sql_query(
        db, holder, error,
        *db->request->owner.account_id ? "SELECT stream FROM {table} WHERE account_id = {account}"
                                       : "SELECT DISTINCT stream FROM {table}",
        NULL);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const struct stream *stream = catalog_find(catalog, sql_cell(json_array_get(rows, i), 0));

        if (stream && !needs_changes(db, stream))
            json_object_del(streams, stream->name);
    }
    return rows ? json_incref(streams) : NULL;
}

bool adoption_check(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *streams = find_new_streams(db, error);

    return streams && adoption_check_columns(db, streams, error);
}

static bool refuse(const struct sql_destination *db, const struct stream *stream, const char *code,
                   const char *cause, struct error *error)
{
    return error_set(error, ERROR_BLOCKED, code, "cannot take over the Sync Engine's table %s: %s",
                     sql_table_name(db, stream->name).text, cause);
}

static bool can_convert(const struct sql_destination *db, const struct stream *stream,
                        struct error *error)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    if (json_object_get(table_schema, "is_foreign")) {
        refuse(db, stream, "permission_denied", "syncd's role does not own it", error);
        return error_hint(error, "connect as its owner, or grant the owner's role to syncd's");
    }
    if (json_object_get(table_schema, "stays_generated") && table_generates(table_schema, "id") &&
        !table_generates(table_schema, "_account_id")) {
        refuse(db, stream, "server_too_old", "this Postgres cannot convert its key", error);
        return error_hint(error, "use Postgres 13 or later");
    }
    /* With another account's key, the load would delete every row. */
    if (!table_has_column(table_schema, "_account_id") && !db->request->owns_unmarked_rows) {
        refuse(db, stream, "copy_unproved", "nothing says which account its rows belong to", error);
        return error_hint(error, "run the pipeline with the built-in Stripe source");
    }
    return true;
}

static bool convert(struct sql_destination *db, const struct stream *stream, struct error *error)
{
    AUTO_JSON json_t *recorded = json_object();
    AUTO_BUFFER struct buffer sql = {0};

    if (db->dialect->list_engine_changes &&
        !adoption_add_changes(db, stream, recorded, &sql, error))
        return false;

    AUTO_FREE char *fields = json_compact(recorded);
    AUTO_JSON json_t *rows =
        sql_execute(db, buffer_text(&sql), error)
            ? sql_query(db, NULL, error,
                        "INSERT INTO {schema}_tables (name, fields, stream) VALUES ($1, $2, $3)",
                        sql_table_name(db, stream->name).text, fields,
                        is_renamed(db, stream) ? stream->name : NULL, NULL)
            : NULL;

    return rows || error_prefix(error, "cannot take over the Sync Engine's table %s",
                                sql_table_name(db, stream->name).text);
}

/* A child is found through its parent, so no re-list reaches a row that has none. */
static bool warn_of_orphans(struct sql_destination *db, const struct stream *stream,
                            struct error *error)
{
    const char *parent = json_string_value(json_at(stream->entry, "stream.metadata.parent"));
    const json_t *table_schema = sql_table_schema(db, stream->name);

    if (!parent || !table_has_column(table_schema, "_parent_id") ||
        !table_has_column(table_schema, parent))
        return true;

    AUTO_JSON json_t *rows = sql_query(
        db, stream->name, error, "SELECT 1 FROM {table} WHERE _parent_id IS NULL LIMIT 1", NULL);

    if (json_array_size(rows))
        sink_log(db->request->sink, LOG_WARN,
                 "the rows of table %s that have no %s will go stale: they do not belong to stream "
                 "\"%s\"",
                 sql_table_name(db, stream->name).text, parent, stream->name);
    return rows;
}

static bool convert_all(struct sql_destination *db, json_t *adopted, json_t *replaced,
                        struct error *error)
{
    const struct catalog *catalog = db->request->catalog;

    /* Another setup may have done it meanwhile. */
    if ((db->dialect->lock_schema && !db->dialect->lock_schema(db, error)) ||
        !sql_load_table_schemas(db, NULL, error) || !bookkeeping_upgrade(db, error) ||
        !sql_load_table_schemas(db, catalog, error))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        if (!needs_changes(db, &catalog->streams[i]))
            continue;
        if (!replaced_set_aside(db, catalog->streams[i].name, replaced, error) ||
            !convert(db, &catalog->streams[i], error))
            return false;
        json_object_set_new(adopted, catalog->streams[i].name, json_true());
    }

    bool ok = sql_load_table_schemas(db, catalog, error);

    for (size_t i = 0; ok && i < catalog->count; i++)
        if (json_object_get(adopted, catalog->streams[i].name))
            ok = sql_check_table_mode(db, catalog->streams[i].name, error) &&
                 warn_of_orphans(db, &catalog->streams[i], error);
    return ok;
}

bool adoption_run(struct sql_destination *db, json_t *adopted, json_t *replaced,
                  struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    bool is_due = false;

    for (size_t i = 0; i < catalog->count; i++) {
        if (!needs_changes(db, &catalog->streams[i]))
            continue;
        if (!can_convert(db, &catalog->streams[i], error))
            return false;
        is_due = true;
    }
    return adoption_check(db, error) && (!is_due || convert_all(db, adopted, replaced, error));
}

void adoption_announce(const struct sql_destination *db, json_t *adopted)
{
    AUTO_BUFFER struct buffer names = {0};
    const char *stream;
    json_t *unused;

    json_object_foreach (adopted, stream, unused)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", sql_table_name(db, stream).text);
    if (names.size)
        sink_log(db->request->sink, LOG_INFO,
                 "taking over the Sync Engine's tables %s; keep that engine stopped, and delete "
                 "its webhook endpoint unless syncd reuses it",
                 names.data);
}
