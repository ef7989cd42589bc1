/*
 * The columns that hold a stream's fields, where the database does not generate them. Pipelines
 * with different catalogs may share a table, so `_tables` records which of its columns are fields',
 * and each writer fills them all. Any other column is the user's.
 */
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

static const char *const type_names[] = {
    [COLUMN_TEXT] = "text",       [COLUMN_INTEGER] = "integer", [COLUMN_NUMBER] = "number",
    [COLUMN_BOOLEAN] = "boolean", [COLUMN_JSON] = "json",       [COLUMN_REFERENCE] = "reference",
};

const char *field_type_name(enum column_type type)
{
    return type_names[type];
}

static enum column_type type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        if (text_equal(type_names[i], name))
            return (enum column_type)i;
    return COLUMN_JSON;
}

/* Writers that left the key to the database filled no field, so any plain column may be a user's.
 */
bool table_has_only_own_columns(const json_t *table_schema)
{
    return !table_generates(table_schema, "id") &&
           !json_object_size(json_object_get(table_schema, "fields"));
}

bool table_has_filled(const json_t *table_schema, const char *field)
{
    const char *type = json_text(json_object_get(table_schema, "fields"), field);

    if (table_generates(table_schema, field))
        return true;
    return !json_flag_or(table_schema, "is_unfilled", false) &&
           (type ? !text_equal(type, USERS_COLUMN) : table_has_only_own_columns(table_schema));
}

struct field_column table_field_column(const struct sql_destination *db, const json_t *table_schema,
                                       struct column field)
{
    const char *type = table_column_type(table_schema, field.name);

    return (struct field_column){
        field, text_equal(type, db->dialect->field_types[field.type]) ? NULL : type};
}

static void add_if_plain(const struct sql_destination *db, const json_t *table_schema,
                         struct column field, struct field_columns *columns)
{
    if (table_has_column(table_schema, field.name) && !table_generates(table_schema, field.name))
        columns->list[columns->count++] = table_field_column(db, table_schema, field);
}

struct field_columns sql_field_columns(const struct sql_destination *db, const char *stream,
                                       const char *table)
{
    const struct stream *own =
        db->request->catalog ? catalog_find(db->request->catalog, stream) : NULL;
    const json_t *table_schema = sql_table_schema(db, table);
    json_t *recorded = json_object_get(table_schema, "fields"), *type;
    size_t own_count = own && table_has_only_own_columns(table_schema) ? own->column_count : 0;
    struct field_columns columns = {0};
    const char *name;

    if (!db->dialect->field_types)
        return columns;
    columns.list = xcalloc(json_object_size(recorded) + own_count, sizeof *columns.list);
    json_object_foreach (recorded, name, type)
        if (!text_equal(json_string_value(type), USERS_COLUMN) &&
            !text_equal(json_string_value(type), RESET_COLUMN))
            add_if_plain(db, table_schema,
                         (struct column){name, type_named(json_string_value(type))}, &columns);
    for (size_t i = 0; i < own_count; i++)
        add_if_plain(db, table_schema, own->columns[i], &columns);
    return columns;
}

void sql_add_field_name(struct buffer *pattern, const char *prefix, const char *field)
{
    AUTO_BUFFER struct buffer name = {0};

    sql_add_name(&name, field);
    buffer_add_text(pattern, prefix);
    sql_add_verbatim(pattern, name.data);
}

char *sql_field_names(const struct sql_destination *db, const char *stream, const char *table)
{
    AUTO_FIELD_COLUMNS struct field_columns columns = sql_field_columns(db, stream, table);
    struct buffer pattern = {0};

    for (size_t i = 0; i < columns.count; i++)
        sql_add_field_name(&pattern, ", ", columns.list[i].field.name);
    return buffer_take(&pattern);
}

char *sql_field_values(const struct sql_destination *db, const char *stream, const char *table,
                       const char *json)
{
    AUTO_FIELD_COLUMNS struct field_columns columns = sql_field_columns(db, stream, table);
    struct buffer pattern = {0};

    for (size_t i = 0; i < columns.count; i++) {
        buffer_add_text(&pattern, ", ");
        db->dialect->add_field_value(db, &pattern, &columns.list[i], json);
    }
    return buffer_take(&pattern);
}

char *sql_field_assignments(const struct sql_destination *db, const char *stream, const char *table,
                            const char *json)
{
    AUTO_FREE char *names = sql_field_names(db, stream, table);
    AUTO_FREE char *values = sql_field_values(db, stream, table, "object.data");

    return *names ? xasprintf(", (%s) = (SELECT %s FROM " JSON_READ_ONCE("%s") ")", names + 2,
                              values + 2, json)
                  : xstrdup("");
}

void field_add_difference(const struct sql_destination *db, const struct field_column *column,
                          const char *json, struct buffer *pattern)
{
    /* Not every type has an equality. */
    const char *open = column->other_type ? "to_jsonb(" : "(";

    buffer_add_text(pattern, open);
    sql_add_field_name(pattern, "t.", column->field.name);
    buffer_printf(pattern, ") IS DISTINCT FROM %s", open);
    db->dialect->add_field_value(db, pattern, column, json);
    buffer_add_char(pattern, ')');
}

char *sql_fields_differ(const struct sql_destination *db, const char *stream, const char *table)
{
    AUTO_FIELD_COLUMNS struct field_columns columns = sql_field_columns(db, stream, table);
    struct buffer pattern = {0};

    if (!columns.count)
        return xstrdup("false");
    for (size_t i = 0; i < columns.count; i++) {
        buffer_add_text(&pattern, i ? " OR " : "(SELECT ");
        field_add_difference(db, &columns.list[i], "object.data", &pattern);
    }
    buffer_add_text(&pattern, " FROM " JSON_READ_ONCE("t._raw_data") ")");
    return buffer_take(&pattern);
}
