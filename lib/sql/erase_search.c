/*
 * Finding the stored objects that some erased ids may tie. The conditions follow engine/ties.h, and
 * use indexes where a table has them. Reading takes no lock that a writer would wait for.
 */
#include "sql/fields.h"
#include "sql/personal.h"

#include "common/json.h"
#include "common/text.h"

#define IN_IDS " IN (SELECT id FROM ids)"
#define WITH_IDS "WITH ids AS MATERIALIZED (SELECT id FROM {list}), found AS MATERIALIZED ("

/* The parts of one statement's pattern. */
struct condition {
    const struct sql_destination *db;
    const struct erasure_search *search;
    const struct personal_ties *rules;
    struct buffer sql;
};

static void add_literal(struct condition *condition, const char *text)
{
    AUTO_BUFFER struct buffer literal = {0};

    sql_add_literal(condition->db, text, &literal);
    sql_add_verbatim(&condition->sql, literal.data);
}

/* Under an OR, Postgres uses an index only for constants. */
static void add_in_constants(struct condition *condition)
{
    for (size_t i = 0; i < json_array_size(condition->search->ids); i++) {
        buffer_add_text(&condition->sql, i ? ", " : " IN (");
        add_literal(condition, sql_cell(json_array_get(condition->search->ids, i), 1));
    }
    buffer_add_char(&condition->sql, ')');
}

/* The id at `key` in `json`, where the value may be expanded. */
static void add_member(struct condition *condition, const char *json, const char *key)
{
    buffer_printf(&condition->sql, "coalesce(%s -> '%s' ->> 'id', %s ->> '%s')", json, key, json,
                  key);
}

/* Adds alternatives: the text of `json` has a customer's id. Its wildcards only match more. */
static void add_mentions(struct condition *condition, const char *json)
{
    for (size_t i = 0; i < json_array_size(condition->search->ids); i++) {
        const json_t *row = json_array_get(condition->search->ids, i);
        AUTO_FREE char *pattern = xasprintf("%%\"%s\"%%", sql_cell(row, 1));

        if (!sql_cell(row, 2))
            continue;
        buffer_printf(&condition->sql, " OR CAST(%s AS text) LIKE ", json);
        add_literal(condition, pattern);
    }
}

/* For an object with no columns. `object` is an expression for it, in the stored JSON `whole`. */
static void add_json_condition(struct condition *condition, const char *object, const char *whole)
{
    const json_t *customer_keys = condition->rules->customer_keys;
    const json_t *link_keys = condition->rules->link_keys;
    struct buffer *sql = &condition->sql;

    buffer_add_text(sql, "(SELECT CASE");
    for (size_t i = 0; i < json_array_size(customer_keys); i++) {
        const char *key = json_string_value(json_array_get(customer_keys, i));

        buffer_printf(sql, " WHEN o.object ->> '%s' IS NOT NULL THEN ", key);
        add_member(condition, "o.object", key);
        buffer_add_text(sql, IN_IDS);
    }
    buffer_add_text(sql, " ELSE o.object ->> 'id'" IN_IDS);
    for (size_t i = 0; i < json_array_size(link_keys); i++) {
        buffer_add_text(sql, " OR ");
        add_member(condition, "o.object", json_string_value(json_array_get(link_keys, i)));
        buffer_add_text(sql, IN_IDS);
    }
    add_mentions(condition, whole);
    /* The OFFSET has the object read once, and not for each key. */
    buffer_printf(sql, " END FROM (SELECT %s AS object LIMIT 1 OFFSET 0) AS o)", object);
}

/* A column that is not filled, or that has another type, cannot stand for its field. */
static void add_field(struct condition *condition, const json_t *table_schema, const char *key)
{
    const char *type = table_column_type(table_schema, key);

    if (type && (!text_equal(type, "text") || !table_has_filled(table_schema, key)))
        add_member(condition, "t._raw_data", key);
    else
        sql_add_field_name(&condition->sql, "t.", key);
}

static void add_row_condition(struct condition *condition, const char *table)
{
    const json_t *table_schema = sql_table_schema(condition->db, table);
    const json_t *customer_keys = condition->rules->customer_keys;
    const json_t *link_keys = condition->rules->link_keys;
    struct buffer *sql = &condition->sql;
    const char *customer = NULL;

    for (size_t i = 0; !customer && i < json_array_size(customer_keys); i++)
        if (table_has_column(table_schema, json_string_value(json_array_get(customer_keys, i))))
            customer = json_string_value(json_array_get(customer_keys, i));
    buffer_add_text(sql, "t.id");
    add_in_constants(condition);
    if (table_has_column(table_schema, "_parent_id")) {
        buffer_add_text(sql, " OR t._parent_id");
        add_in_constants(condition);
    }
    buffer_add_text(sql, " OR ");
    if (customer) {
        add_field(condition, table_schema, customer);
        add_in_constants(condition);
        buffer_add_text(sql, " OR ");
        add_field(condition, table_schema, customer);
        buffer_add_text(sql, " IS NULL AND ");
    }
    buffer_add_text(sql, "(false");
    for (size_t i = 0; i < json_array_size(link_keys); i++) {
        const char *key = json_string_value(json_array_get(link_keys, i));

        if (!table_has_column(table_schema, key))
            continue;
        buffer_add_text(sql, " OR ");
        add_field(condition, table_schema, key);
        buffer_add_text(sql, IN_IDS);
    }
    if (condition->search->stage == STAGE_COPIES)
        add_mentions(condition, "t._raw_data");
    buffer_add_char(sql, ')');
}

static struct condition condition_new(const struct sql_destination *db,
                                      const struct erasure_search *search, const char *start)
{
    struct condition condition = {db, search, personal_table_ties(db->request->personal), {0}};

    buffer_printf(&condition.sql, WITH_IDS "%s", start);
    return condition;
}

/* Consumes the condition. */
static json_t *run_search(struct sql_destination *db, const char *table,
                          struct condition *condition, const json_t *after, struct error *error)
{
    AUTO_FREE char *ids = json_compact(condition->search->ids);

    buffer_printf(&condition->sql, " LIMIT %d", SEARCH_PAGE);

    AUTO_FREE char *pattern = buffer_take(&condition->sql);

    return sql_query(db, table, error, pattern, ids, sql_cell(after, 0) ?: "",
                     sql_cell(after, 1) ?: "", NULL);
}

json_t *search_table(struct sql_destination *db, const struct erasure_search *search,
                     const char *stream, const char *table, const json_t *after,
                     struct error *error)
{
    struct condition condition =
        condition_new(db, search, "SELECT t._account_id, t.id FROM {table} AS t WHERE ");

    if (text_equal(stream, condition.rules->event_stream))
        add_json_condition(&condition, "t._raw_data -> 'data' -> 'object'", "t._raw_data");
    else
        add_row_condition(&condition, table);
    buffer_add_text(
        &condition.sql,
        ") SELECT DISTINCT _account_id, id FROM found WHERE (_account_id, id) > ($2, $3) "
        "AND " IN_OWN_ACCOUNTS("_account_id") " ORDER BY _account_id, id");
    return run_search(db, table, &condition, after, error);
}

json_t *search_changes(struct sql_destination *db, const struct erasure_search *search,
                       const json_t *after, struct error *error)
{
    static const char *const columns[] = {"c.data", "c.previous"};
    struct condition condition =
        condition_new(db, search,
                      "SELECT c.seq FROM {schema}_changes AS c "
                      "WHERE c.seq > CAST(coalesce(nullif($2, ''), '0') AS bigint) "
                      "AND " IN_OWN_ACCOUNTS("c.account_id") " AND (c.id" IN_IDS);

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        AUTO_FREE char *object =
            xasprintf("CASE c.stream WHEN {stream} THEN %s -> 'data' -> 'object' ELSE %s END",
                      columns[i], columns[i]);

        buffer_printf(&condition.sql, " OR %s IS NOT NULL AND ", columns[i]);
        add_json_condition(&condition, object, columns[i]);
    }
    buffer_add_text(&condition.sql, ")) SELECT seq FROM found ORDER BY seq");
    return run_search(db, condition.rules->event_stream, &condition, after, error);
}
