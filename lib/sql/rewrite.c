/*
 * Rewriting stored objects in place: in tables, history, the feed and `_owed`. Stamps stay as they
 * are. An object is replaced only if it is still as it was read, so a newer write is never lost.
 * Each page is read again until nothing is left to change, which catches such a write, and also a
 * user's trigger that undoes ours.
 */
#include "sql/changes.h"
#include "sql/fields.h"
#include "sql/history.h"
#include "sql/personal.h"

#include "common/arena.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>

enum { MOST_TRIES = 5 };

/* The cells of a row that is read. The first four are given back to the update. */
enum cell { ACCOUNT, ID, STREAM, PLACE, PARENT, DATA, CELL_COUNT };

#define REPLACEMENTS                                                                               \
    "(SELECT value ->> 0 AS account_id, value ->> 1 AS id, value ->> 2 AS stream, "                \
    "value ->> 3 AS place, value ->> 4 AS old, value ->> 5 AS note FROM {elements}) AS k"

/* The statements for one page. */
struct page {
    const char *table;  /* for their placeholders; or NULL */
    const char *select; /* gives rows of `enum cell` */
    const char *values[SQL_OWN_VALUES];
    const char *update; /* takes REPLACEMENTS */
};

static struct stored_object object_in(const json_t *row, struct arena *arena)
{
    const char *stored = sql_cell(row, DATA) ?: "";
    size_t size = strlen(stored);
    char *text = arena_copy(arena, stored, size + 1);
    bool is_object = scan_minify(text, &size) && *text == '{';

    return (struct stored_object){.stream = sql_cell(row, STREAM),
                                  .record = {.account_id = sql_cell(row, ACCOUNT),
                                             .id = sql_cell(row, ID),
                                             .parent_id = sql_cell(row, PARENT),
                                             .data = is_object ? text : NULL,
                                             .size = is_object ? size : 0}};
}

/* An array for REPLACEMENTS. */
static json_t *replacements_for(struct sql_destination *db, const json_t *rows,
                                const struct rewriter *rewriter, struct error *error)
{
    AUTO_ARENA struct arena arena = {0};
    size_t count = json_array_size(rows);
    struct stored_object *objects = arena_allocate(&arena, count + 1, sizeof *objects);
    AUTO_JSON json_t *replacements = json_array();

    for (size_t i = 0; i < count; i++)
        objects[i] = object_in(json_array_get(rows, i), &arena);

    bool ok = rewriter->decide(db, rewriter->context, objects, count, error);

    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        AUTO_FREE char *replacement = objects[i].replacement;

        if (replacement)
            json_array_append_new(replacements,
                                  json_pack("[O O O O O s]", json_array_get(row, ACCOUNT),
                                            json_array_get(row, ID), json_array_get(row, STREAM),
                                            json_array_get(row, PLACE), json_array_get(row, DATA),
                                            replacement));
    }
    return ok ? json_incref(replacements) : NULL;
}

/* Stored, so that the pipeline's next run purges if this one is killed. */
static bool note_purge(struct sql_destination *db, struct error *error)
{
    db->erasure.must_purge = db->dialect->purge != NULL;
    return !db->erasure.must_purge ||
           sql_run(db, NULL, error, "UPDATE {schema}_runners SET must_purge = 'yes' WHERE " MINE,
                   NULL);
}

/* Returns the page's rows, as they now are. */
static json_t *rewrite_page(struct sql_destination *db, const struct page *page,
                            struct rewriter *rewriter, struct error *error)
{
    const char *const *values = page->values;

    for (int tries = 0; tries < MOST_TRIES; tries++) {
        AUTO_JSON json_t *rows = sql_query(db, page->table, error, page->select, values[0],
                                           values[1], values[2], values[3], NULL);
        AUTO_JSON json_t *replacements = rows ? replacements_for(db, rows, rewriter, error) : NULL;

        if (!json_array_size(replacements))
            return replacements ? json_incref(rows) : NULL;

        AUTO_FREE char *list = json_compact(replacements);

        if (!sql_run(db, page->table, error, page->update, list) ||
            (rewriter->needs_purge && !note_purge(db, error)))
            return NULL;
        rewriter->rewritten += tries ? 0 : (int64_t)json_array_size(replacements);
    }
    error_set(error, ERROR_BLOCKED, "trigger_refused",
              "a trigger or a policy keeps rows from being changed");
    error_hint(error, "change or drop it");
    return NULL;
}

/*
 * A history table outlives its stream's table, and so may have columns for fields that are no
 * longer recorded. They cannot be told from the user's columns, so each changes only with the field
 * of its name. Returns the rest of a SET list.
 */
static char *former_field_assignments(const struct sql_destination *db, const char *stream,
                                      const char *table)
{
    AUTO_FIELD_COLUMNS struct field_columns fields = sql_field_columns(db, stream, table);
    const json_t *table_schema = sql_table_schema(db, table);
    AUTO_JSON json_t *former = json_copy(json_object_get(table_schema, "columns"));
    struct buffer sql = {0};
    const char *name;
    json_t *unused;

    for (size_t i = 0; i < fields.count; i++)
        json_object_del(former, sql_name(fields.list[i].field.name).text);
    json_object_foreach (former, name, unused) {
        const char *type = table_column_type(table_schema, name);
        AUTO_BUFFER struct buffer literal = {0};
        AUTO_BUFFER struct buffer key = {0};

        if (!type || *name == '_' || text_equal(name, "id") || table_generates(table_schema, name))
            continue;
        sql_add_literal(db, name, &literal);
        sql_add_verbatim(&key, literal.data);
        sql_add_field_name(&sql, ", ", name);
        if (text_equal(type, db->dialect->json_type))
            buffer_printf(&sql,
                          " = CASE WHEN t._raw_data -> %s IS DISTINCT FROM {json} -> %s "
                          "THEN {json} -> %s",
                          key.data, key.data, key.data);
        else
            buffer_printf(&sql,
                          " = CASE WHEN t._raw_data -> %s IS NOT NULL "
                          "AND {json} -> %s IS NULL THEN NULL",
                          key.data, key.data);
        sql_add_field_name(&sql, " ELSE t.", name);
        buffer_add_text(&sql, " END");
    }
    return buffer_take(&sql);
}

bool rewrite_table(struct sql_destination *db, const char *stream, const char *table,
                   const struct buffer *keys, struct rewriter *rewriter, struct error *error)
{
    if (!keys->size || !sql_hold_columns(db, table, error))
        return !keys->size;

    const json_t *table_schema = sql_table_schema(db, table);
    AUTO_FREE char *fields = sql_field_assignments(db, stream, table, "{json}");
    bool is_history = text_equal(table, sql_history_name(stream).text);
    AUTO_FREE char *former = is_history ? former_field_assignments(db, stream, table) : xstrdup("");
    AUTO_FREE char *select = xasprintf(
        "SELECT t._account_id, t.id, CAST($2 AS text), NULL, {parent}, CAST(t._raw_data AS text) "
        "FROM {list} CROSS JOIN {table} AS t WHERE t.id = k.id AND t._account_id = k.account_id "
        "ORDER BY t.id, t._account_id%s LIMIT %d OFFSET CAST($3 AS bigint)",
        table_has_column(table_schema, "_valid_from") ? ", t._valid_from" : "", REWRITE_PAGE + 1);
    AUTO_FREE char *update = xasprintf(
        "UPDATE {table} AS t SET _raw_data = {json}%s%s%s FROM " REPLACEMENTS " WHERE t.id = k.id "
        "AND t._account_id = k.account_id AND CAST(t._raw_data AS text) = k.old",
        fields, former,
        table_has_column(table_schema, "_synced_at") ? ", _synced_at = CURRENT_TIMESTAMP" : "");
    int64_t before = rewriter->rewritten;
    size_t count = REWRITE_PAGE + 1;

    /* Only history has more rows than keys. */
    for (int64_t offset = 0; count > REWRITE_PAGE; offset += (int64_t)count) {
        struct sql_digits digits = sql_digits(offset);
        AUTO_JSON json_t *rows = rewrite_page(
            db, &(struct page){table, select, {keys->data, stream, digits.text}, update}, rewriter,
            error);

        if (!rows)
            return false;
        count = json_array_size(rows);
    }
    if (rewriter->rewritten == before)
        return true;
    if (is_history)
        return history_join_equal(db, stream, keys, error);

    AUTO_JSON json_t *listed = json_loads(keys->data, 0, NULL);

    for (size_t i = 0; i < json_array_size(listed); i++)
        changes_note_account_gap(db, stream, sql_cell(json_array_get(listed, i), 0));
    return true;
}

bool rewrite_changes(struct sql_destination *db, const struct buffer *seqs,
                     struct rewriter *rewriter, struct error *error)
{
    static const char *const columns[] = {"previous", "data"};

    for (size_t i = 0; seqs->size && i < COUNT_OF(columns); i++) {
        AUTO_FREE char *select =
            xasprintf("SELECT c.account_id, c.id, c.stream, c.seq, NULL, CAST(c.%s AS text) "
                      "FROM {list} CROSS JOIN {schema}_changes AS c WHERE c.seq = k.stamp",
                      columns[i]);
        AUTO_FREE char *update =
            xasprintf("UPDATE {schema}_changes AS c SET %s = {json} FROM " REPLACEMENTS
                      " WHERE c.seq = CAST(k.place AS bigint) AND CAST(c.%s AS text) = k.old",
                      columns[i], columns[i]);
        AUTO_JSON json_t *rows =
            rewrite_page(db, &(struct page){NULL, select, {seqs->data}, update}, rewriter, error);

        if (!rows)
            return false;
    }
    return true;
}

bool rewrite_owed(struct sql_destination *db, const char *stream, const char *condition,
                  json_t **after, struct rewriter *rewriter, struct error *error)
{
    /* A user's trigger may have quoted the row in the cause. The next try stores it again. */
    static const char update[] =
        "UPDATE {schema}_owed AS o SET data = k.note, cause = '{\"error\": {\"message\": "
        "\"refused, and not yet tried again since data was removed from it\"}}' "
        "FROM " REPLACEMENTS " WHERE o.pipeline_id = k.place AND o.stream = k.stream "
        "AND o.account_id = k.account_id AND o.id = k.id AND o.data = k.old";
    AUTO_FREE char *select = xasprintf(
        "SELECT account_id, id, stream, pipeline_id, parent_id, data FROM {schema}_owed "
        "WHERE %s AND kind = 'record' AND (pipeline_id, stream, account_id, id) > ($4, $3, $1, $2) "
        "ORDER BY pipeline_id, stream, account_id, id LIMIT %d",
        condition, REWRITE_PAGE);
    struct page page = {.table = stream, .select = select, .update = update};

    for (enum cell cell = 0; cell <= PLACE; cell++)
        page.values[cell] = sql_cell(*after, cell) ?: "";

    AUTO_JSON json_t *rows = rewrite_page(db, &page, rewriter, error);

    if (!rows)
        return false;
    json_decref(*after);
    *after = json_incref(json_array_get(rows, REWRITE_PAGE - 1));
    return true;
}
