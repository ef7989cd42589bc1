/*
 * What a handle knows of its tables' columns, and keeping that true while other pipelines and users
 * alter them. A statement that names a table holds off any ALTER until its transaction ends. So a
 * writer reads the table's {layout} in such a statement, and describes it again if that is new.
 */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

#define GENERATED "generated "

const char *table_column_type(const json_t *table_schema, const char *name)
{
    const char *remark = json_text(json_object_get(table_schema, "columns"), sql_name(name).text);

    return remark && text_starts_with(remark, GENERATED) ? remark + strlen(GENERATED) : remark;
}

bool table_generates(const json_t *table_schema, const char *name)
{
    const char *remark = json_text(json_object_get(table_schema, "columns"), sql_name(name).text);

    return remark && text_starts_with(remark, GENERATED);
}

bool sql_generates_key(const struct sql_destination *db, const char *stream)
{
    return table_generates(sql_table_schema(db, stream), "id");
}

bool sql_describe(struct sql_destination *db, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error, db->dialect->describe, list->data, db->schema, NULL);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        json_t *table_schema = json_child(db->table_schemas, sql_cell(row, 0));
        json_t *remark = sql_cell(row, 3) ? json_array_get(row, 3) : json_true();

        if (sql_cell(row, 2))
            json_object_set(json_child(table_schema, sql_cell(row, 1)), sql_cell(row, 2), remark);
        else
            json_object_set(table_schema, sql_cell(row, 1), remark);
    }
    return rows;
}

void layout_keep_records(struct sql_destination *db, const json_t *rows, size_t first)
{
    enum { NAME, FIELDS, FILL_ACCOUNT, INDEX_AFTER, IS_NEW, STREAM };

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *fields = sql_cell(row, first + FIELDS);
        const char *name = sql_cell(row, first + NAME);
        json_t *table_schema = fields ? json_object_get(db->table_schemas, name) : NULL;

        if (sql_cell(row, first + STREAM))
            json_object_set_new(db->table_names, sql_cell(row, first + STREAM), json_string(name));
        if (table_schema)
            json_object_update_new(
                table_schema, json_pack("{so* sI sb sI sb}", "fields", json_loads(fields, 0, NULL),
                                        "fields_size", (json_int_t)strlen(fields), "is_unfilled",
                                        sql_cell(row, first + FILL_ACCOUNT) != NULL, "index_after",
                                        (json_int_t)sql_number(row, first + INDEX_AFTER), "is_new",
                                        sql_cell(row, first + IS_NEW) != NULL));
    }
}

/* What is known stays as it was if this fails, since the run may go on. */
bool layout_reload_all(struct sql_destination *db, const struct buffer *list, struct error *error)
{
    AUTO_JSON json_t *fresh = json_object();
    json_t *known = db->table_schemas;

    db->table_schemas = fresh;

    AUTO_JSON json_t *rows =
        sql_describe(db, list, error)
            ? sql_query(db, NULL, error, "SELECT " TABLE_RECORDS, list->data, NULL)
            : NULL;

    layout_keep_records(db, rows, 0);
    db->table_schemas = known;
    if (rows)
        json_object_update(known, fresh);
    return rows;
}

bool layout_reload(struct sql_destination *db, const char *stream, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};

    sql_list_add(&list, NULL, sql_table_name(db, stream).text, 0, NULL);
    return layout_reload_all(db, &list, error);
}

bool layout_follow(struct sql_destination *db, const char *stream, const char *layout,
                   struct error *error)
{
    const json_t *table_schema = sql_table_schema(db, stream);
    AUTO_FREE char *known = xasprintf("%s %s", json_text_or(table_schema, "layout", ""),
                                      sql_digits(json_int_or(table_schema, "fields_size", 0)).text);

    return !layout || text_equal(layout, known) || layout_reload(db, stream, error);
}

bool sql_hold_columns(struct sql_destination *db, const char *stream, struct error *error)
{
    if (!db->dialect->layout)
        return true;

    AUTO_JSON json_t *rows =
        sql_query(db, stream, error, "SELECT {layout}, (SELECT 1 FROM {table} WHERE false)", NULL);

    return rows && layout_follow(db, stream, sql_cell(json_array_get(rows, 0), 0), error);
}
