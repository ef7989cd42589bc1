/* What a user must hear before an engine's tables are taken over, and of those left behind. */
#include "sql/adoption.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"

#include <string.h>

/* Lists of "table.column". */
struct findings {
    struct buffer lost;   /* these have values, and the API version has no such field */
    struct buffer absent; /* these may turn NULL, or stay so */
    const char *version;  /* the newest that has all that are `lost` */
};

static void add_column_name(struct buffer *list, const char *table, const char *column)
{
    buffer_printf(list, "%s%s.%s", list->size ? ", " : "", table, column);
}

static const struct column *find_field(const struct stream *stream, const char *name, bool kept)
{
    size_t count = stream->column_count + (kept ? 0 : stream->omitted_count);

    for (size_t i = 0; i < count; i++)
        if (text_equal(stream->columns[i].name, name))
            return &stream->columns[i];
    return NULL;
}

/* The columns that the pipeline's rows may not fill, though the old engine's did. */
static json_t *columns_at_risk(const struct stream *stream, const json_t *table_schema)
{
    const json_t *former = json_at(stream->entry, "stream.metadata.former_fields");
    const json_t *expanded = json_object_get(stream->entry, "expand");
    const char *secret = json_string_value(json_at(stream->entry, "stream.metadata.secret_field"));
    json_t *names = json_array(), *unused;
    const char *name;

    json_object_foreach (json_object_get(table_schema, "columns"), name, unused)
        if (text_equal(name, secret)
                ? !filter_keeps(stream->filter, name)
                : json_object_get(former, name) && filter_keeps(stream->filter, name) &&
                      !json_contains_text(expanded, name))
            json_array_append_new(names, json_string(name));
    return names;
}

/* One row: whether there are any rows, and then for each column whether it has any value. */
static json_t *read_use(struct sql_destination *db, const struct stream *stream,
                        const json_t *names, struct error *error)
{
    /* The rows of other accounts were looked at when their own pipelines came. */
    bool is_shared = json_object_get(sql_table_schema(db, stream->name), "fields") &&
                     *db->request->owner.account_id;
    const char *rows = is_shared ? "FROM {table} AS t WHERE t._account_id = {account}"
                                 : "FROM {table} AS t WHERE true";
    AUTO_BUFFER struct buffer pattern = {0};

    buffer_printf(&pattern, "SELECT (SELECT 1 %s LIMIT 1)", rows);
    for (size_t i = 0; i < json_array_size(names); i++) {
        buffer_printf(&pattern, ", (SELECT 1 %s", rows);
        sql_add_field_name(&pattern, " AND CAST(t.", json_string_value(json_array_get(names, i)));
        buffer_add_text(&pattern, " AS text) <> 'null' LIMIT 1)");
    }
    return sql_query(db, stream->name, error, pattern.data, NULL);
}

static bool inspect(struct sql_destination *db, const struct stream *stream,
                    struct findings *findings, struct error *error)
{
    const json_t *former = json_at(stream->entry, "stream.metadata.former_fields");
    AUTO_JSON json_t *names = columns_at_risk(stream, sql_table_schema(db, stream->name));
    AUTO_JSON json_t *rows = json_array_size(names) ? read_use(db, stream, names, error) : NULL;
    const json_t *use = json_array_get(rows, 0);
    struct sql_name table = sql_table_name(db, stream->name);

    for (size_t i = 0; use && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *version = json_text(former, name);
        bool has_values = sql_cell(use, i + 1);

        if (has_values && version) {
            add_column_name(&findings->lost, table.text, name);
            /* A field that the version still has is sent only if it is expanded. */
            if (find_field(stream, name, false))
                buffer_printf(&findings->lost, " (unless the stream's \"expand\" names it)");
            if (!findings->version || strcmp(version, findings->version) < 0)
                findings->version = version;
        } else if (has_values && find_field(stream, name, false)) {
            sink_log(db->request->sink, LOG_WARN,
                     "column %s.%s is a secret and turns NULL, unless the stream's \"fields\" "
                     "names it",
                     table.text, name);
        } else if (version && !sql_cell(use, 0) && !find_field(stream, name, false)) {
            add_column_name(&findings->absent, table.text, name);
        }
    }
    return rows || !json_array_size(names);
}

bool adoption_check_columns(struct sql_destination *db, const json_t *streams, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    struct findings findings = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < catalog->count; i++)
        if (json_object_get(streams, catalog->streams[i].name))
            ok = inspect(db, &catalog->streams[i], &findings, error);

    AUTO_BUFFER struct buffer lost = findings.lost;
    AUTO_BUFFER struct buffer absent = findings.absent;

    if (ok && lost.size) {
        error_set(error, ERROR_BLOCKED, "older_api_version",
                  "the pipeline's api_version lacks fields that the tables hold, so these columns "
                  "would turn NULL: %s",
                  lost.data);
        return error_hint(error,
                          "set api_version to the one that the old engine used; %s is the newest "
                          "that has them all. If nothing reads those columns, drop them instead",
                          findings.version);
    }
    if (ok && absent.size)
        sink_log(db->request->sink, LOG_WARN,
                 "these columns stay NULL unless api_version is an older one: %s", absent.data);
    return ok;
}

/* As keys, the tables that some pipeline has taken or made. */
static json_t *read_kept_tables(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(
        db, NULL, error,
        "SELECT name FROM {schema}_tables UNION SELECT stream FROM {schema}_copies", NULL);
    json_t *kept = rows ? json_object() : NULL;

    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(kept, sql_cell(json_array_get(rows, i), 0), json_true());
    return kept;
}

static void note_stale_table(struct sql_destination *db, const char *table, struct buffer *unasked)
{
    const json_t *table_schema = json_object_get(db->table_schemas, table);
    AUTO_FREE char *stream = engine_stream_of(table, table_schema);

    if (table_engine_layout(table_schema) == LAYOUT_OTHER) {
        if (table_has_column(table_schema, "api_key_hashes"))
            sink_log(db->request->sink, LOG_WARN,
                     "the Sync Engine's table %s will go stale: it has no stream", table);
    } else if (catalog_find(db->request->catalog, stream)) {
        sink_log(db->request->sink, LOG_WARN,
                 "the Sync Engine's table %s will go stale, since stream \"%s\" is written to %s; "
                 "drop or rename the one that you do not want, and syncd keeps the other",
                 table, stream, sql_table_name(db, stream).text);
    } else if (table_has_engine_stamp(table_schema) || json_object_size(db->table_names)) {
        buffer_printf(unasked, "%s%s (%s)", unasked->size ? ", " : "", table, stream);
    }
}

bool adoption_has_signs(const struct sql_destination *db)
{
    const struct catalog *catalog = db->request->catalog;
    bool has_signs = !db->dialect->list_engine_tables || json_object_size(db->table_names);

    for (size_t i = 0; !has_signs && i < catalog->count; i++)
        has_signs = table_has_engine_stamp(sql_table_schema(db, catalog->streams[i].name)) ||
                    sql_table_schema(db, plural_name(catalog->streams[i].name).text);
    return has_signs;
}

bool adoption_warn_of_stale_tables(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *found = engine_tables_list(db, error);
    AUTO_JSON json_t *others = json_array();
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer unasked = {0};
    const json_t *each;
    size_t i;

    json_array_foreach (found, i, each) {
        const char *table = sql_cell(each, 0);

        if ((is_plural_name(table) || sql_cell(each, 1)) &&
            !catalog_find(db->request->catalog, sql_stream_of_table(db, table))) {
            json_array_append_new(others, json_string(table));
            sql_list_add(&list, NULL, table, 0, NULL);
        }
    }
    if (!list.size)
        return found;

    AUTO_JSON json_t *kept =
        layout_reload_all(db, &list, error) ? read_kept_tables(db, error) : NULL;

    json_array_foreach (others, i, each)
        if (kept && !json_object_get(kept, json_string_value(each)))
            note_stale_table(db, json_string_value(each), &unasked);
    if (unasked.size)
        sink_log(db->request->sink, LOG_WARN,
                 "these tables of the Sync Engine will go stale, unless \"streams\" names the "
                 "stream in brackets: %s",
                 unasked.data);
    return kept;
}
