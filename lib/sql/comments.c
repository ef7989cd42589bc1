/* The comments on tables and columns, which psql, dbt and other catalog browsers show. */
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/views.h"

static const struct {
    const char *name, *text;
} own_columns[] = {
    {"id", "The object's id. With _account_id, it is the primary key."},
    {"_account_id", "The account that the object belongs to."},
    {"_raw_data", "The whole object. The columns of its fields are filled from this."},
    {"_updated_at", "The row has every change up to this time, by the source's clock."},
    {"_synced_at", "When syncd last wrote the row."},
    {"_parent_id", "The id of the object that this one is part of."},
    {"_deleted_at", "When the object was deleted; NULL while it exists."},
};

static const char *const time_comments[] = {
    [UNIT_SECONDS] = "A time, in seconds since 1970 (UTC); to_timestamp() converts it.",
    [UNIT_MILLISECONDS] = "A time, in milliseconds since 1970 (UTC).",
    [UNIT_TIME_TEXT] = "A time, as RFC 3339 text.",
};

/* NULL if the field has no unit. The caller frees it. */
static char *unit_comment(const struct catalog *catalog, const char *stream, const char *field)
{
    struct unit unit = catalog->views ? catalog->views->unit_of(stream, field) : (struct unit){0};

    if (unit.kind != UNIT_AMOUNT && unit.kind != UNIT_DECIMAL_AMOUNT)
        return xstrdup(time_comments[unit.kind]);
    return xasprintf("An amount in the minor unit of %s.%s: cents for usd, whole yen for jpy.%s",
                     unit.currency_stream ?: stream, unit.currency_field,
                     unit.kind == UNIT_DECIMAL_AMOUNT ? " It is text, and may have a fraction."
                                                      : "");
}

/* The caller frees it. */
static char *field_comment(const struct catalog *catalog, const struct stream *stream,
                           const struct column *field)
{
    char *with_unit = unit_comment(catalog, stream->name, field->name);

    if (with_unit)
        return with_unit;

    const json_t *targets =
        json_object_get(json_at(stream->entry, "stream.metadata.references"), field->name);
    const char *target =
        json_array_size(targets) == 1 ? json_string_value(json_array_get(targets, 0)) : NULL;

    if (target && field->type != COLUMN_JSON)
        return xasprintf("The id of a row of %s.", target);
    if (field->type == COLUMN_REFERENCE)
        return xstrdup("The id of another object.");
    return xasprintf("The object's field %s%s.", field->name,
                     field->type == COLUMN_JSON ? ", as JSON" : "");
}

/* `column` is NULL for the table itself. */
static void add_comment(const struct sql_destination *db, const char *table, const char *column,
                        const char *text, const json_t *commented, struct buffer *sql)
{
    if (json_object_get(commented, column ? sql_name(column).text : ""))
        return;
    buffer_printf(sql, column ? "COMMENT ON COLUMN %s." : "COMMENT ON TABLE %s", table);
    if (column)
        sql_add_name(sql, column);
    buffer_add_text(sql, " IS ");
    sql_add_literal(db, text, sql);
    buffer_add_text(sql, ";\n");
}

static bool will_have(const struct sql_destination *db, const struct stream *stream,
                      const char *column)
{
    return text_equal(column, "_parent_id")    ? stream->has_parent
           : text_equal(column, "_deleted_at") ? db->keeps_deleted
                                               : true;
}

void comments_add(const struct sql_destination *db, const struct stream *stream,
                  const json_t *commented, struct buffer *sql)
{
    if (!db->dialect->list_comments)
        return;

    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");
    AUTO_FREE char *about = xasprintf(
        "One row for each object of the stream %s, as it is now. syncd keeps it up to date, and "
        "undoes changes that others make to its columns.",
        stream->name);

    add_comment(db, table, NULL, about, commented, sql);
    for (size_t i = 0; i < COUNT_OF(own_columns); i++)
        if (will_have(db, stream, own_columns[i].name))
            add_comment(db, table, own_columns[i].name, own_columns[i].text, commented, sql);
    for (size_t i = 0; i < stream->column_count; i++) {
        AUTO_FREE char *text = field_comment(db->request->catalog, stream, &stream->columns[i]);

        add_comment(db, table, stream->columns[i].name, text, commented, sql);
    }
}

bool comments_add_missing(struct sql_destination *db, const struct stream *stream,
                          struct buffer *sql, struct error *error)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    if (!db->dialect->list_comments || json_object_get(table_schema, "is_foreign"))
        return true;

    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");
    AUTO_JSON json_t *rows = sql_query(db, NULL, error, db->dialect->list_comments, table, NULL);
    AUTO_JSON json_t *commented = json_object();

    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(commented, sql_cell(json_array_get(rows, i), 0), json_true());
    /* The column of a user's own expression or type may have another unit than the field. */
    for (size_t i = 0; i < stream->column_count; i++) {
        const struct column *field = &stream->columns[i];
        const char *type = table_column_type(table_schema, field->name);

        if (type && !text_equal(type, db->dialect->field_types[field->type]))
            json_object_set_new(commented, sql_name(field->name).text, json_true());
    }
    comments_add(db, stream, commented, sql);
    return rows;
}
