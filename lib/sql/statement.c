/* Names, placeholders and statements. */
#include "sql/private.h"

#include "common/crash.h"
#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { HASH_DIGITS = 16 };
static const int64_t LAST_SECOND = 253402300799; /* of the year 9999 */

struct sql_digits sql_digits(int64_t number)
{
    struct sql_digits result;
    snprintf(result.text, sizeof result.text, "%" PRId64, number);
    return result;
}

const char *sql_cell(const json_t *row, size_t column)
{
    return json_string_value(json_array_get(row, column));
}

int64_t sql_number(const json_t *row, size_t column)
{
    return sql_cell(row, column) ? strtoll(sql_cell(row, column), NULL, 10) : 0;
}

void sql_add_quoted(struct buffer *sql, char quote, const char *text)
{
    buffer_add_char(sql, quote);
    for (; *text; text++) {
        if (*text == quote)
            buffer_add_char(sql, quote);
        buffer_add_char(sql, *text);
    }
    buffer_add_char(sql, quote);
}

struct sql_name sql_name(const char *name)
{
    static const char *const refused[] = {"", "ctid", "cmin", "cmax", "xmin", "xmax", "tableoid"};
    bool usable = strlen(name) <= SQL_NAME_LIMIT;
    struct sql_name result;

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        usable = usable && !text_equal(name, refused[i]);
    text_copy(result.text, sizeof result.text - (usable ? 0 : HASH_DIGITS + 1), name);
    if (!usable)
        snprintf(strchr(result.text, 0), HASH_DIGITS + 2, "_%016" PRIx64, text_hash(0, name));
    return result;
}

void sql_add_name(struct buffer *sql, const char *name)
{
    sql_add_quoted(sql, '"', sql_name(name).text);
}

json_t *tables_shape(const struct tables *tables, const char *stream)
{
    return json_object_get(tables->shape, sql_name(stream).text);
}

bool shape_has_column(const json_t *shape, const char *name)
{
    return json_object_get(json_object_get(shape, "columns"), sql_name(name).text);
}

bool tables_generates_key(const struct tables *tables, const char *stream)
{
    return json_text(json_object_get(tables_shape(tables, stream), "columns"), "id");
}

char *tables_expand(const struct tables *tables, const char *stream, const char *pattern)
{
    AUTO_BUFFER struct buffer table = {0};
    const json_t *shape = stream ? tables_shape(tables, stream) : NULL;
    bool marked = shape_has_column(shape, "_deleted_at");
    struct sql_digits ceiling = sql_digits(tables->ceiling ? tables->ceiling : LAST_SECOND);
    AUTO_FREE char *trusted =
        xasprintf("(CASE WHEN %s <= %s THEN %s ELSE 0 END)", tables->dialect->stamp, ceiling.text,
                  tables->dialect->stamp);
    AUTO_FREE char *list =
        xasprintf("(SELECT value ->> 0 AS account_id, value ->> 1 AS id, "
                  "CAST(value ->> 2 AS bigint) AS stamp, value ->> 3 AS note FROM %s) AS k",
                  tables->dialect->elements);

    buffer_add_text(&table, tables->schema);
    if (stream)
        sql_add_name(&table, stream);
    const char *const placeholders[][2] = {
        {"{schema}", tables->schema},
        {"{table}", buffer_text(&table)},
        {"{list}", list},
        {"{pipeline}", "$5"},
        {"{account}", "$6"},
        {"{epoch}", "CAST($7 AS bigint)"},
        {"{stream}", "$8"},
        {"{time}", tables->dialect->time},
        {"{elements}", tables->dialect->elements},
        {"{json}", tables->dialect->json},
        {"{now}", tables->dialect->microseconds},
        {"{unflushed}", tables->dialect->unflushed ? tables->dialect->unflushed : ""},
        {"{stamp}", tables->dialect->stamp},
        {"{trusted_stamp}", trusted},
        {"{ceiling}", ceiling.text},
        {"{parent}", shape_has_column(shape, "_parent_id") ? "t._parent_id" : "NULL"},
        {"{live}", marked ? "t._deleted_at IS NULL" : "true"},
        {"{revive}", marked ? ", _deleted_at = NULL" : ""},
    };
    struct buffer sql = {0};
    while (*pattern) {
        size_t i = *pattern == '{' ? 0 : COUNT_OF(placeholders);
        while (i < COUNT_OF(placeholders) && !text_starts_with(pattern, placeholders[i][0]))
            i++;
        if (i == COUNT_OF(placeholders)) {
            buffer_add_char(&sql, *pattern++);
        } else {
            buffer_add_text(&sql, placeholders[i][1]);
            pattern += strlen(placeholders[i][0]);
        }
    }
    return buffer_take(&sql);
}

static json_t *run_query(struct tables *tables, const char *stream, const char *sql,
                         const char *const values[SQL_OWN_VALUES], struct error *error)
{
    struct sql_digits epoch = sql_digits(tables->epoch);
    const char *all[SQL_VALUES] = {[SQL_OWN_VALUES] = tables->pipeline_id,
                                   tables->request->owner.account_id,
                                   epoch.text,
                                   stream};

    memcpy(all, values, SQL_OWN_VALUES * sizeof *all);
    return tables->dialect->query(tables, sql, all, error);
}

json_t *tables_query(struct tables *tables, const char *stream, struct error *error,
                     const char *pattern, ...)
{
    AUTO_FREE char *sql = tables_expand(tables, stream, pattern);
    const char *values[SQL_OWN_VALUES] = {0};
    va_list arguments;

    va_start(arguments, pattern);
    for (size_t i = 0; i < SQL_OWN_VALUES && (values[i] = va_arg(arguments, const char *));)
        i++;
    va_end(arguments);
    return run_query(tables, stream, sql, values, error);
}

json_t *tables_query_expanded(struct tables *tables, const char *sql, const char *value,
                              struct error *error)
{
    return run_query(tables, NULL, sql, (const char *[SQL_OWN_VALUES]){value}, error);
}

bool tables_run(struct tables *tables, const char *stream, struct error *error, const char *pattern,
                const char *value)
{
    AUTO_JSON json_t *rows = tables_query(tables, stream, error, pattern, value, NULL);
    return rows;
}

void sql_list_add(struct buffer *list, const char *account_id, const char *id, int64_t stamp,
                  const char *note)
{
    AUTO_JSON json_t *element = json_pack("[s? s I s?]", account_id, id, (json_int_t)stamp, note);
    AUTO_FREE char *text = json_compact(element);

    buffer_truncate(list, list->size ? list->size - 1 : 0);
    buffer_printf(list, "%c%s]", list->size ? ',' : '[', text);
}

bool tables_finish(struct tables *tables, bool ok, struct error *error)
{
    CRASH_AROUND(ok ? "tables" : NULL);
    struct error ignored;

    if (ok && tables->dialect->execute(tables, "COMMIT", error))
        return true;
    tables->dialect->execute(tables, "ROLLBACK", &ignored);
    return false;
}

bool tables_finish_counted(struct tables *tables, int writes, bool ok, struct error *error)
{
    const struct sink *sink = tables->request->sink;

    if (!tables_finish(tables, ok, error))
        return false;
    tables->commits += writes;
    if (tables->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{sI ss*}", "count", (json_int_t)tables->commits, "destination_id",
                             tables->destination_id));
    return true;
}

bool tables_keep_deleted(const struct tables *tables)
{
    return text_equal(json_text(tables->request->config, "on_delete"), "mark");
}
