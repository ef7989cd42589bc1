/* Giving an existing table a plain column for each field, with no rewrite and no long lock. */
#include "sql/fields.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

struct field_plan {
    const struct sql_destination *db;
    const struct stream *stream;
    const json_t *table_schema;
    bool may_convert;
    struct buffer clauses; /* of one ALTER, each after ", " */
    const json_t *users;   /* as keys, the fields whose unrecorded columns are the user's own */
    json_t *recorded;      /* the table's `fields` in `_tables`, as they will be */
    bool has_news;         /* some column is not yet known to be filled */
    bool keeps_generated;  /* some column is not converted, though it should be */
};

/* Whether the nth field's name matches `id`, a column or an earlier field, ignoring case. */
static bool is_taken_in_other_case(const struct stream *stream, size_t n,
                                   const json_t *table_schema)
{
    const char *name = stream->columns[n].name, *other;
    bool taken = strcasecmp(name, "id") == 0;
    json_t *unused;

    for (size_t i = 0; i < n; i++)
        taken |= strcasecmp(name, stream->columns[i].name) == 0;
    json_object_foreach (json_object_get(table_schema, "columns"), other, unused)
        taken |= strcasecmp(name, other) == 0;
    return taken;
}

void fields_add_missing(const struct sql_destination *db, const struct stream *stream,
                        const json_t *table_schema, const char *separator, struct buffer *sql)
{
    for (size_t i = 0; i < stream->column_count; i++) {
        if (table_has_column(table_schema, stream->columns[i].name) ||
            (db->dialect->ignores_case && is_taken_in_other_case(stream, i, table_schema)))
            continue;
        buffer_add_text(sql, separator);
        sql_add_name(sql, stream->columns[i].name);
        db->dialect->define_field(sql, &stream->columns[i]);
    }
}

static void record_field(json_t *recorded, const struct column *field)
{
    json_object_set_new(recorded, field->name, json_string(field_type_name(field->type)));
}

/* Appends the statement that stores the table's row in `_tables`. */
static void add_record(const struct sql_destination *db, const char *table, const json_t *recorded,
                       bool is_new, struct buffer *sql)
{
    AUTO_FREE char *fields = json_compact(recorded);

    buffer_printf(sql,
                  "INSERT INTO %s_tables (name, fields, fill_account, fill_id, is_new) VALUES (",
                  db->schema);
    sql_add_literal(db, sql_table_name(db, table).text, sql);
    buffer_add_text(sql, ", ");
    sql_add_literal(db, fields, sql);
    buffer_printf(sql,
                  ", %s) ON CONFLICT (name) DO UPDATE SET fields = excluded.fields, "
                  "fill_account = excluded.fill_account, fill_id = excluded.fill_id%s;\n",
                  is_new ? "NULL, NULL, 'yes'" : "'', '', NULL",
                  is_new ? ", is_new = 'yes', index_after = NULL" : "");
}

void fields_record_new_table(const struct sql_destination *db, const struct stream *stream,
                             const char *table, struct buffer *sql)
{
    AUTO_JSON json_t *recorded = json_object();

    for (size_t i = 0; db->dialect->field_types && i < stream->column_count; i++)
        record_field(recorded, &stream->columns[i]);
    add_record(db, table, recorded, true, sql);
}

static bool convert(struct field_plan *plan, const char *name)
{
    plan->keeps_generated |= !plan->may_convert;
    if (!plan->may_convert)
        return false;
    buffer_add_text(&plan->clauses, ", ALTER ");
    sql_add_name(&plan->clauses, name);
    buffer_add_text(&plan->clauses, " DROP EXPRESSION IF EXISTS");
    return true;
}

/*
 * A generated column is the user's own if it has another type than ours, or has replaced a plain
 * one. Its expression then says what the user wants, and it stays.
 */
static bool should_convert(const struct field_plan *plan, const struct column *field)
{
    return text_equal(table_column_type(plan->table_schema, field->name),
                      plan->db->dialect->field_types[field->type]) &&
           (!json_object_get(plan->recorded, field->name) ||
            table_generates(plan->table_schema, "id"));
}

/* Whether the field's column is about to be taken over, and may be the user's own. */
static bool is_in_doubt(const struct field_plan *plan, const struct column *field, bool is_kept)
{
    if (table_generates(plan->table_schema, field->name))
        return plan->may_convert && should_convert(plan, field);
    return is_kept && table_has_column(plan->table_schema, field->name) &&
           !json_object_get(plan->recorded, field->name) &&
           !table_has_only_own_columns(plan->table_schema);
}

static json_t *find_users_columns(struct sql_destination *db, const struct field_plan *plan,
                                  const char *table, struct error *error)
{
    const struct stream *stream = plan->stream;
    size_t all = db->dialect->field_types ? stream->column_count + stream->omitted_count : 0;
    AUTO_FREE struct column *doubted = xcalloc(all, sizeof *doubted);
    size_t count = 0;

    for (size_t i = 0; i < all; i++)
        if (is_in_doubt(plan, &stream->columns[i], i < stream->column_count))
            doubted[count++] = stream->columns[i];
    return users_columns_find(db, table, doubted, count, error);
}

static void plan_field(struct field_plan *plan, const struct column *field, bool is_kept,
                       bool may_add)
{
    bool is_users = json_object_get(plan->users, field->name);
    bool is_generated = table_generates(plan->table_schema, field->name);
    bool is_news;

    if (!table_has_column(plan->table_schema, field->name))
        is_news = is_kept && may_add;
    else if (is_generated)
        is_news = is_users || (should_convert(plan, field) && convert(plan, field->name));
    else
        is_news = is_kept && !json_object_get(plan->recorded, field->name);
    if (is_users && !is_generated)
        json_object_set_new(plan->recorded, field->name, json_string(USERS_COLUMN));
    else if (is_news)
        record_field(plan->recorded, field);
    plan->has_news |= is_news;
}

/*
 * The key is converted in the same ALTER as the fields. A 0.1.0 that is still writing gives no key,
 * so it fails from then on, and cannot leave the fields empty.
 */
static void plan_plain_fields(struct field_plan *plan, bool may_add)
{
    const struct stream *stream = plan->stream;

    if (table_generates(plan->table_schema, "id") && convert(plan, "id"))
        convert(plan, "_account_id");
    for (size_t i = 0; i < stream->column_count + stream->omitted_count; i++)
        plan_field(plan, &stream->columns[i], i < stream->column_count, may_add);
}

/* Such a column is told of when it is found, and then by each setup. */
static void report_users_columns(const struct field_plan *plan, const char *table, bool report)
{
    const char *name;
    json_t *type;

    json_object_foreach (plan->recorded, name, type)
        if (text_equal(json_string_value(type), USERS_COLUMN) &&
            (report || json_object_get(plan->users, name)))
            sink_log(
                plan->db->request->sink, LOG_WARN,
                "column \"%s\" of table %s holds other data than the field of that name, which "
                "is in _raw_data only; rename the column, and syncd adds one for the field",
                name, table);
}

bool fields_plan(struct sql_destination *db, const struct stream *stream, const char *name,
                 bool report, struct buffer *sql, struct error *error)
{
    const json_t *table_schema = sql_table_schema(db, name);
    bool is_own = !json_object_get(table_schema, "is_foreign");
    bool may_add = is_own || db->request->alter_tables; /* the server then says why it cannot */
    AUTO_JSON json_t *recorded =
        json_copy(json_object_get(table_schema, "fields")) ?: json_object();
    struct field_plan plan = {
        .db = db,
        .stream = stream,
        .table_schema = table_schema,
        .may_convert = is_own && !json_object_get(table_schema, "stays_generated"),
        .recorded = recorded,
    };
    AUTO_FREE char *table = sql_expand(db, name, "{table}");
    AUTO_FREE char *separator = xasprintf(db->dialect->add_column, table);
    AUTO_BUFFER struct buffer missing = {0};
    AUTO_JSON json_t *users = find_users_columns(db, &plan, name, error);

    /* A table that cannot be looked at now could not be altered either. */
    if (!users)
        return !db->request->alter_tables && is_table_error(error);
    plan.users = users;
    fields_add_missing(db, stream, table_schema, separator, &missing);
    if (db->dialect->field_types)
        plan_plain_fields(&plan, may_add);
    if (missing.size && may_add)
        buffer_printf(&plan.clauses, ", ADD COLUMN %s", missing.data + strlen(separator));

    /* Either lock waits for the writers that do not know of the columns; see layout.c. */
    if (plan.clauses.size)
        buffer_printf(sql, "ALTER TABLE %s%s;\n", table, plan.clauses.data + 1);
    else if (plan.has_news)
        buffer_printf(sql, "LOCK TABLE %s;\n", table);
    if (plan.has_news)
        add_record(db, name, recorded, false, sql);
    buffer_free(&plan.clauses);

    report_users_columns(&plan, table, report);
    if (report && plan.keeps_generated)
        sink_log(db->request->sink, LOG_WARN,
                 "table %s has generated columns, which COPY and logical replication leave out; "
                 "syncd converts them on Postgres 13 or later, if its role owns the table",
                 table);
    if (report && missing.size && !may_add)
        sink_log(db->request->sink, LOG_WARN,
                 "table %s lacks columns for some fields, which are in _raw_data only; "
                 "syncd adds them if its role owns the table",
                 table);
    return true;
}
