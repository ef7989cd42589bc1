/* A sources.yml for dbt, which declares the tables and views, and how to tell if they are fresh. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

/* An idle pipeline may record its progress only once an hour. */
enum { WARN_HOURS = 3, ERROR_HOURS = 24 };

/*
 * The time through which all accounts have the streams. It is 1970 if one has not loaded, since dbt
 * needs a time. dbt reads the query as a template, so `this` stands for the schema's name, which
 * could hold anything.
 */
static json_t *freshness_query(const struct sql_destination *db, const char *streams)
{
    AUTO_FREE char *start = sql_expand(
        db, NULL, db->schema_name ? "CAST('epoch' AS {time_type})" : "'1970-01-01 00:00:00'");

    return json_sprintf("SELECT coalesce(min(coalesce(synced_through, %s)), %s) "
                        "FROM {{ adapter.quote(this.schema) }}._sync_status WHERE stream IN (%s)",
                        start, start, streams);
}

static void add_table(const struct sql_destination *db, json_t *tables, json_t *name,
                      const char *description, const char *streams)
{
    json_array_append_new(tables,
                          json_pack("{ss ss s{so}}", "name", sql_name(json_string_value(name)).text,
                                    "description", description, "config", "loaded_at_query",
                                    freshness_query(db, streams)));
    json_decref(name);
}

static void add_stream(const struct sql_destination *db, const struct stream *stream,
                       json_t *tables)
{
    AUTO_BUFFER struct buffer name = {0};

    sql_add_literal(db, stream->name, &name);
    add_table(db, tables, json_string(stream->name), "A row for each object", name.data);
    /* Models name the stream, whichever table is its. */
    json_object_set(json_array_get(tables, json_array_size(tables) - 1), "identifier",
                    json_object_get(db->table_names, stream->name));
    if (stream->has_history)
        add_table(db, tables, json_sprintf("%s_history", stream->name), "A row for each version",
                  name.data);
    if (views_are_on(db) && !views_find_report(db->request->catalog->views, stream->name))
        add_table(db, tables, json_sprintf("v_%s", stream->name), STREAM_VIEW_COMMENT, name.data);
}

static void add_report(const struct sql_destination *db, const struct report *report,
                       json_t *tables)
{
    AUTO_BUFFER struct buffer streams = {0};

    for (const struct report_input *input = report->inputs; input->stream; input++)
        buffer_printf(&streams, "%s'%s'", streams.size ? ", " : "", input->stream);
    if (catalog_find(db->request->catalog, report->inputs->stream))
        add_table(db, tables, json_sprintf("v_%s", report->name), report->comment, streams.data);
}

json_t *sql_dbt_sources(const struct destination_request *request, const char *name)
{
    const struct catalog *catalog = request->catalog;
    struct sql_destination *db = sql_new(request);
    json_t *tables = json_array();

    for (size_t i = 0; i < catalog->count; i++)
        add_stream(db, &catalog->streams[i], tables);
    for (size_t i = 0; views_are_on(db) && i < catalog->views->report_count; i++)
        add_report(db, &catalog->views->reports[i], tables);

    json_t *document = json_pack(
        "{si s[{ss ss s{sb sb} s{s{s{si ss} s{si ss}}} so}]}", "version", 2, "sources", "name",
        name, "schema", db->schema_name ?: "main", "quoting", "schema", true, "identifier", true,
        "config", "freshness", "warn_after", "count", WARN_HOURS, "period", "hour", "error_after",
        "count", ERROR_HOURS, "period", "hour", "tables", tables);

    sql_release(db);
    return document;
}
