/*
 * Telling a user's own column from a field's when both have the same name. Filling the first kind
 * would destroy what it holds, so each such column is looked at once, before it is recorded.
 */
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

/*
 * A plain column is the user's if half of its values are not the field's, or its type cannot hold
 * the field. One that is empty, or a little out of date, is the field's.
 */
static bool holds_other_data(struct sql_destination *db, const char *table, struct column field,
                             bool *is_users, struct error *error)
{
    struct field_column column = table_field_column(db, sql_table_schema(db, table), field);
    AUTO_BUFFER struct buffer pattern = {0};

    buffer_add_text(&pattern, "SELECT 1 FROM (SELECT * FROM {table} WHERE ");
    sql_add_field_name(&pattern, "", field.name);
    buffer_add_text(&pattern,
                    " IS NOT NULL LIMIT 1000) AS t HAVING count(*) <= 2 * count(*) FILTER (WHERE ");
    field_add_difference(db, &column, "CAST(t._raw_data AS {json_type})", &pattern);
    buffer_add_text(&pattern, ") AND count(*) > 0");

    AUTO_JSON json_t *rows = sql_query(db, table, error, pattern.data, NULL);

    *is_users = rows ? json_array_size(rows) > 0 : is_row_error(error);
    return rows || *is_users;
}

/* Rolling back gives up the table's lock, which would keep another setup from altering it. */
static bool undo(struct sql_destination *db, bool ok, struct error *error)
{
    struct error cause;

    if (!ok && !is_table_error(error))
        return false;
    if (sql_execute(db, "ROLLBACK TO try; RELEASE try", &cause))
        return ok;
    *error = cause;
    return false;
}

json_t *users_columns_find(struct sql_destination *db, const char *table,
                           const struct column *fields, size_t count, struct error *error)
{
    AUTO_JSON json_t *found = json_object();
    AUTO_BUFFER struct buffer generated = {0};

    for (const struct column *field = fields; field < fields + count; field++) {
        bool is_users = false;

        if (table_generates(sql_table_schema(db, table), field->name))
            sql_list_add(&generated, NULL, sql_name(field->name).text, 0, field->name);
        else if (!savepoint_begin(db, error) ||
                 !undo(db, holds_other_data(db, table, *field, &is_users, error), error))
            return NULL;
        if (is_users)
            json_object_set_new(found, field->name, json_true());
    }
    if (!generated.size)
        return json_incref(found);
    if (!savepoint_begin(db, error))
        return NULL;

    AUTO_FREE char *name = sql_expand(db, table, "{table}");
    AUTO_JSON json_t *rows = sql_query(db, table, error, db->dialect->list_custom_expressions,
                                       generated.data, name, NULL);

    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(found, sql_cell(json_array_get(rows, i), 0), json_true());
    return undo(db, rows, error) ? json_incref(found) : NULL;
}
