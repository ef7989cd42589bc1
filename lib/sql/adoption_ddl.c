/*
 * The statements that give a Postgres table of the Sync Engine the columns and the key that syncd
 * writes by. The table stays the same one, and no column is dropped or retyped, so whatever users
 * have built on it goes on working. field_setup.c then sees to its generated columns.
 */
#include "sql/adoption.h"
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

enum { PAIRS_IN_CALL = 40 }; /* a function takes at most 100 arguments */

/* The typed columns that are filled otherwise than the stream's description would suggest. */
static const struct {
    const char *table;
    struct column field;
} special_columns[] = {
    {"charges", {"destination", COLUMN_REFERENCE}},
    {"charges", {"dispute", COLUMN_REFERENCE}},
    {"charges", {"order", COLUMN_REFERENCE}},
    {"checkout_session_line_items", {"price", COLUMN_REFERENCE}},
    {"subscription_items", {"price", COLUMN_REFERENCE}},
    {"subscriptions", {"plan", COLUMN_JSON}},
};

/* The package's NOT NULL columns. Stripe, `fields` or an erasure may leave any field empty. */
static const char *const required_columns[][2] = {
    {"subscription_schedules", "created"},
    {"subscription_schedules", "customer"},
    {"subscription_schedules", "livemode"},
    {"subscription_schedules", "metadata"},
    {"subscription_schedules", "phases"},
    {"subscription_schedules", "status"},
    {"tax_ids", "created"},
};

struct conversion {
    struct sql_destination *db;
    const struct stream *stream;
    const json_t *table_schema;
    json_t *recorded;      /* the table's `fields` in `_tables` */
    struct buffer changes; /* the clauses of an ALTER, each after ", " */
    struct buffer values;  /* likewise, those that compute a new column for the existing rows */
};

static bool has(const struct conversion *conversion, const char *column)
{
    return table_has_column(conversion->table_schema, column);
}

static bool is_of_type(const struct conversion *conversion, const char *column, const char *type)
{
    return text_equal(table_column_type(conversion->table_schema, column), type);
}

static void record(struct conversion *conversion, const char *name, enum column_type type)
{
    json_object_set_new(conversion->recorded, name, json_string(field_type_name(type)));
}

/* Also the fields that are left out, so that their columns are emptied and not left stale. */
static void record_typed_columns(struct conversion *conversion, const char *table)
{
    const struct stream *stream = conversion->stream;
    const char *name;
    json_t *unused;

    json_object_foreach (json_at(stream->entry, "stream.metadata.former_fields"), name, unused)
        if (has(conversion, name))
            record(conversion, name,
                   is_of_type(conversion, name, "text") ? COLUMN_REFERENCE : COLUMN_JSON);
    for (size_t i = 0; i < stream->column_count + stream->omitted_count; i++)
        if (i < stream->column_count || has(conversion, stream->columns[i].name))
            record(conversion, stream->columns[i].name, stream->columns[i].type);
    for (size_t i = 0; i < COUNT_OF(special_columns); i++)
        if (text_equal(special_columns[i].table, table) &&
            has(conversion, special_columns[i].field.name))
            record(conversion, special_columns[i].field.name, special_columns[i].field.type);
}

/* The package keeps a few objects and numbers in columns of text. */
static void add_json_value(const struct conversion *conversion, const char *name, const char *type,
                           struct buffer *sql)
{
    AUTO_BUFFER struct buffer column = {0};
    const char *shape = !is_of_type(conversion, name, "text")               ? NULL
                        : text_equal(type, field_type_name(COLUMN_JSON))    ? "^[{]\".*[}]$"
                        : text_equal(type, field_type_name(COLUMN_INTEGER)) ? "^[1-9][0-9]*$"
                                                                            : NULL;

    sql_add_name(&column, name);
    if (shape)
        buffer_printf(sql, "CASE WHEN %s ~ '%s' THEN %s::jsonb ELSE to_jsonb(%s) END", column.data,
                      shape, column.data, column.data);
    else
        buffer_add_text(sql, column.data);
}

/* Until a row is read again, and for good if Stripe has deleted it, its columns are its document.
 */
static void add_document(struct conversion *conversion)
{
    struct buffer *sql = &conversion->values;
    const char *name;
    size_t count = 0;
    json_t *type;

    buffer_add_text(sql, ", ALTER _raw_data TYPE jsonb USING "
                         "jsonb_build_object('id', id, '_account_id', _account_id");
    json_object_foreach (conversion->recorded, name, type) {
        if (!has(conversion, name))
            continue;
        buffer_add_text(sql, ++count % PAIRS_IN_CALL ? ", " : ") || jsonb_build_object(");
        sql_add_literal(conversion->db, name, sql);
        buffer_add_text(sql, ", ");
        add_json_value(conversion, name, json_string_value(type), sql);
    }
    buffer_add_text(sql, "), ALTER _raw_data SET NOT NULL, ALTER _updated_at TYPE timestamptz "
                         "USING coalesce(last_synced_at, 'epoch'), ALTER _updated_at SET NOT NULL");
}

static void plan_typed_table(struct conversion *conversion, const char *table)
{
    buffer_add_text(&conversion->changes, ", ADD _raw_data jsonb, ADD _updated_at timestamptz");
    fields_add_missing(conversion->db, conversion->stream, conversion->table_schema, ", ADD ",
                       &conversion->changes);
    record_typed_columns(conversion, table);
    add_document(conversion);
    for (size_t i = 0; i < COUNT_OF(required_columns); i++)
        if (text_equal(required_columns[i][0], table) && has(conversion, required_columns[i][1]))
            buffer_printf(&conversion->changes, ", ALTER %s DROP NOT NULL", required_columns[i][1]);
}

/* With no default left, an old engine that is still running fails instead of adding rows. */
static void plan_account(struct conversion *conversion)
{
    buffer_add_text(&conversion->changes, ", ADD _account_id text NOT NULL DEFAULT ");
    sql_add_literal(conversion->db, conversion->db->request->owner.account_id,
                    &conversion->changes);
    buffer_add_text(&conversion->values, ", ALTER _account_id DROP DEFAULT");
}

static bool plan_parent(struct conversion *conversion)
{
    const char *parent =
        json_string_value(json_at(conversion->stream->entry, "stream.metadata.parent"));

    if (!parent || !is_of_type(conversion, parent, "text") || has(conversion, "_parent_id"))
        return false;
    buffer_add_text(&conversion->changes, ", ADD _parent_id text");
    buffer_add_text(&conversion->values, ", ALTER _parent_id TYPE text USING ");
    sql_add_name(&conversion->values, parent);
    return true;
}

static void plan_stamp(struct conversion *conversion, const char *name)
{
    if (!is_of_type(conversion, name, "timestamp with time zone"))
        return;
    buffer_printf(&conversion->changes, ", ALTER %s SET DEFAULT now()", name);
    json_object_set_new(conversion->recorded, name, json_string(RESET_COLUMN));
}

/* The engines write false for a live subscription item, and leave a customer's flag unwritten. */
static bool plan_deletion_flag(struct conversion *conversion)
{
    bool is_generated = table_generates(conversion->table_schema, "deleted");

    if (!is_of_type(conversion, "deleted", "boolean") ||
        (is_generated && json_object_get(conversion->table_schema, "stays_generated")))
        return false;
    if (is_generated)
        buffer_add_text(&conversion->changes, ", ALTER deleted DROP EXPRESSION");
    if (conversion->stream->has_parent)
        buffer_add_text(&conversion->values, ", ALTER deleted SET DEFAULT false");
    if (!has(conversion, "_deleted_at"))
        buffer_add_text(&conversion->changes, ", ADD _deleted_at timestamptz");
    json_object_set_new(conversion->recorded, "deleted", json_string(RESET_COLUMN));
    return true;
}

static bool add_removals_and_key(struct sql_destination *db, const char *stream, const char *table,
                                 struct buffer *sql, struct error *error)
{
    AUTO_JSON json_t *rows = sql_query(db, NULL, error, db->dialect->list_engine_changes, table,
                                       sql_table_name(db, stream).text, NULL);

    for (size_t i = 0; i < json_array_size(rows); i++)
        buffer_printf(sql, "%s;\n", sql_cell(json_array_get(rows, i), 0));
    return rows;
}

/*
 * New columns are computed by a rewrite, since an UPDATE would fire users' triggers for each row.
 */
bool adoption_add_changes(struct sql_destination *db, const struct stream *stream, json_t *recorded,
                          struct buffer *sql, struct error *error)
{
    struct conversion conversion = {.db = db,
                                    .stream = stream,
                                    .table_schema = sql_table_schema(db, stream->name),
                                    .recorded = recorded};
    bool is_typed = !has(&conversion, "_raw_data");
    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");

    if (!has(&conversion, "_account_id"))
        plan_account(&conversion);
    if (is_typed)
        plan_typed_table(&conversion, sql_table_name(db, stream->name).text);
    plan_stamp(&conversion, is_typed ? "last_synced_at" : "_last_synced_at");

    bool adds_parent = plan_parent(&conversion);
    bool has_flag = plan_deletion_flag(&conversion);

    if (has_flag && is_typed)
        buffer_add_text(&conversion.values,
                        ", ALTER _deleted_at TYPE timestamptz USING "
                        "CASE WHEN deleted THEN coalesce(last_synced_at, 'epoch') END");

    AUTO_BUFFER struct buffer changes = conversion.changes;
    AUTO_BUFFER struct buffer values = conversion.values;

    if (changes.size)
        buffer_printf(sql, "ALTER TABLE %s%s;\n", table, changes.data + 1);
    if (values.size)
        buffer_printf(sql, "ALTER TABLE %s%s;\n", table, values.data + 1);
    if (adds_parent)
        index_add_statements(db, stream->name, "parent", "_parent_id, _account_id", sql);
    if (!add_removals_and_key(db, stream->name, table, sql, error))
        return false;
    if (has_flag && !is_typed)
        buffer_printf(sql, "UPDATE %s SET _deleted_at = _updated_at WHERE deleted;\n", table);
    return true;
}
