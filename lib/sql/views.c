/*
 * Keeps the views up to date. Each carries a mark with a digest of its definition, which a run
 * reads with its claims. So a run has nothing to do unless a view is missing or would change, and
 * an object with no mark is known to be the user's.
 */
#include "sql/views.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

struct definition {
    char mark[sizeof VIEW_MARK + 16];
    struct buffer script, lacking;
};

#define AUTO_DEFINITION __attribute__((cleanup(definition_free)))

static void definition_free(struct definition *definition)
{
    buffer_free(&definition->script);
    buffer_free(&definition->lacking);
}

static void write_script(const struct sql_destination *db, const struct wanted_view *wanted,
                         const json_t *first, struct definition *definition)
{
    AUTO_VIEW_SCOPE struct view_scope scope = view_scope_new(db);
    AUTO_BUFFER struct buffer query = {0};

    definition_free(definition);
    if (wanted->stream)
        view_add_stream_query(&scope, wanted->stream->name, first, &query);
    else
        view_add_report_query(&scope, wanted->report, &definition->lacking, &query);

    struct view view = {
        .name = wanted->name.text,
        .comment = wanted->report ? wanted->report->comment : STREAM_VIEW_COMMENT,
        .mark = definition->mark,
        .query = query.data,
        .report = wanted->report,
        .tables = scope.tables,
    };

    db->dialect->views->define(db, &view, &definition->script);
}

/* The mark does not depend on the order of the columns, which an existing view dictates. */
static void find_mark(const struct sql_destination *db, const struct wanted_view *wanted,
                      struct definition *definition)
{
    write_script(db, wanted, NULL, definition);
    snprintf(definition->mark, sizeof definition->mark, VIEW_MARK "%016" PRIx64,
             text_hash(0, definition->script.data));
}

/* The index is not part of the mark, since pipelines that share a view may differ in `indexes`. */
static void add_index(const struct sql_destination *db, const struct wanted_view *wanted,
                      struct buffer *sql)
{
    if (wanted->stream)
        view_add_index(db, wanted->stream->name, false, sql);
    else if (wanted->report->reads_history)
        view_add_index(db, wanted->report->inputs->stream, true, sql);
}

enum view_state { VIEW_CURRENT, VIEW_DUE, VIEW_FOREIGN };

/* A view follows a table that is renamed, so it is made again whenever a table is. */
static enum view_state state_of(const struct sql_destination *db, const struct wanted_view *wanted,
                                const json_t *marks, struct definition *definition)
{
    const char *stored = json_text(marks, wanted->name.text);

    if (stored && !text_starts_with(stored, VIEW_MARK))
        return VIEW_FOREIGN;
    find_mark(db, wanted, definition);
    return text_equal(stored, definition->mark) && !json_object_size(db->lost) ? VIEW_CURRENT
                                                                               : VIEW_DUE;
}

static bool replace_view(struct sql_destination *db, const struct wanted_view *wanted, bool exists,
                         struct definition *definition, struct error *error)
{
    const char *describe = exists && wanted->stream ? db->dialect->views->columns : NULL;
    AUTO_JSON json_t *rows =
        describe ? sql_query(db, NULL, error, describe, wanted->name.text, db->schema_name, NULL)
                 : json_array();
    AUTO_JSON json_t *first = json_array();

    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append(first, json_array_get(json_array_get(rows, i), 0));
    write_script(db, wanted, first, definition);
    add_index(db, wanted, &definition->script);
    return rows && sql_execute(db, definition->script.data, error);
}

/* A view that cannot be changed now stays as it is for the next run, and holds up no row. */
static bool try_view(struct sql_destination *db, const struct wanted_view *wanted, bool exists,
                     struct definition *definition, struct error *error)
{
    struct error cause;

    if (!savepoint_begin(db, error))
        return false;
    if (replace_view(db, wanted, exists, definition, &cause))
        return savepoint_end(db, true, error);
    sink_log(db->request->sink, LOG_WARN, "view %s%s was not %s: %s", db->schema, wanted->name.text,
             exists ? "brought up to date" : "made", cause.message);
    return sql_execute(db, "ROLLBACK TO try; RELEASE try", error);
}

static void warn(const struct sql_destination *db, const struct wanted_view *wanted,
                 enum view_state state, const struct definition *definition)
{
    const struct catalog *catalog = db->request->catalog;

    if (state == VIEW_FOREIGN)
        sink_log(db->request->sink, LOG_WARN,
                 "%s%s is not syncd's, so that view is not made; rename it to get the view",
                 db->schema, wanted->name.text);
    else if (definition->lacking.size)
        sink_log(db->request->sink,
                 catalog_find(catalog, wanted->report->inputs->stream) ? LOG_WARN : LOG_INFO,
                 "view %s%s has no figures: %s", db->schema, wanted->name.text,
                 definition->lacking.data);
}

/* Under the schema's lock, so it reads the tables and marks again. */
static bool update_views(struct sql_destination *db, struct error *error)
{
    AUTO_OWNER_ROWS struct owner_rows stored = {0};
    bool ok = (!db->dialect->lock_schema || db->dialect->lock_schema(db, error)) &&
              sql_load_table_schemas(db, db->request->catalog, error) &&
              owner_rows_read(db, &stored, error);
    struct wanted_view view;

    for (size_t at = 0; ok && views_next(db, &at, &view);) {
        AUTO_DEFINITION struct definition definition = {0};
        enum view_state state = state_of(db, &view, stored.views, &definition);

        warn(db, &view, state, &definition);
        if (state == VIEW_DUE)
            ok = try_view(db, &view, json_text(stored.views, view.name.text), &definition, error);
    }
    return ok;
}

bool views_ensure(struct sql_destination *db, const json_t *stored, bool report,
                  struct error *error)
{
    struct wanted_view view;
    bool is_due = report && views_are_on(db);

    for (size_t at = 0; !is_due && views_next(db, &at, &view);) {
        AUTO_DEFINITION struct definition definition = {0};

        is_due = state_of(db, &view, stored, &definition) == VIEW_DUE;
    }
    return !is_due ||
           sql_end_transaction(db, db->dialect->begin(db, true, error) && update_views(db, error),
                               error);
}

/* Fills `table_schemas` with the tables that the stream's DDL makes. */
static void assume_tables(struct sql_destination *db, const struct stream *stream)
{
    json_t *columns =
        json_child(json_child(db->table_schemas, sql_table_name(db, stream->name).text), "columns");
    static const char *const own[] = {"id", "_account_id", "_raw_data", "_updated_at",
                                      "_synced_at"};

    for (size_t i = 0; i < COUNT_OF(own); i++)
        json_object_set_new(columns, own[i], json_true());
    for (size_t i = 0; i < stream->column_count; i++)
        json_object_set_new(columns, sql_name(stream->columns[i].name).text, json_true());
    if (stream->has_history)
        json_object_set_new(json_child(db->table_schemas, sql_history_name(stream->name).text),
                            "columns", json_copy(columns));
    if (stream->has_parent)
        json_object_set_new(columns, "_parent_id", json_true());
    if (db->keeps_deleted)
        json_object_set_new(columns, "_deleted_at", json_true());
}

void views_add_ddl(struct sql_destination *db, struct buffer *sql)
{
    struct wanted_view view;

    if (!views_are_on(db))
        return;
    /* Reports read the bookkeeping. The destination gets its id from the first run. */
    db->destination_id = xstrdup("");
    bookkeeping_plan(db, sql);
    db->table_schemas = json_object();
    for (size_t i = 0; i < db->request->catalog->count; i++)
        assume_tables(db, &db->request->catalog->streams[i]);
    for (size_t at = 0; views_next(db, &at, &view);) {
        AUTO_DEFINITION struct definition definition = {0};

        find_mark(db, &view, &definition);
        write_script(db, &view, NULL, &definition);
        buffer_add_text(sql, definition.script.data);
        add_index(db, &view, sql);
    }
}
