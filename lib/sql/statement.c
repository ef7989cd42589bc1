/* Filling in a statement's {placeholders}, and running it. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

static const int64_t LAST_SECOND = 253402300799; /* of the year 9999 */

struct sql_name sql_table_name(const struct sql_destination *db, const char *stream)
{
    return sql_name(json_text_or(db->table_names, stream, stream));
}

json_t *sql_table_schema(const struct sql_destination *db, const char *stream)
{
    return json_object_get(db->table_schemas, sql_table_name(db, stream).text);
}

bool table_resets(const json_t *table_schema, const char *name)
{
    return text_equal(json_text(json_object_get(table_schema, "fields"), name), RESET_COLUMN) &&
           table_has_column(table_schema, name);
}

/* The rest of the SET list that writes a row again. */
static void add_revival(const json_t *table_schema, struct buffer *sql)
{
    static const char *const engines[] = {"deleted", "last_synced_at", "_last_synced_at"};

    if (table_has_column(table_schema, "_deleted_at"))
        buffer_add_text(sql, ", _deleted_at = NULL");
    for (size_t i = 0; i < COUNT_OF(engines); i++)
        if (table_resets(table_schema, engines[i]))
            buffer_printf(sql, ", %s = DEFAULT", engines[i]);
}

bool table_has_column(const json_t *table_schema, const char *name)
{
    return json_object_get(json_object_get(table_schema, "columns"), sql_name(name).text);
}

void sql_add_literal(const struct sql_destination *db, const char *text, struct buffer *sql)
{
    bool escapes = db->dialect->has_escape_strings && strchr(text, '\\');

    buffer_add_text(sql, escapes ? "E'" : "'");
    for (; *text; text++) {
        if (*text == '\'' || (escapes && *text == '\\'))
            buffer_add_char(sql, *text);
        buffer_add_char(sql, *text);
    }
    buffer_add_char(sql, '\'');
}

void sql_add_verbatim(struct buffer *pattern, const char *text)
{
    for (; *text; text++)
        if (*text == '{')
            buffer_add_text(pattern, "{brace}");
        else
            buffer_add_char(pattern, *text);
}

char *sql_expand(const struct sql_destination *db, const char *stream, const char *pattern)
{
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer stream_text = {0};
    AUTO_BUFFER struct buffer history = {0};
    AUTO_BUFFER struct buffer revival = {0};
    struct sql_digits draft_key = sql_digits(db->draft_key);
    const json_t *table_schema = stream ? sql_table_schema(db, stream) : NULL;
    bool marked = table_has_column(table_schema, "_deleted_at");
    struct sql_digits ceiling = sql_digits(db->ceiling ? db->ceiling : LAST_SECOND);
    AUTO_FREE char *trusted = xasprintf("(CASE WHEN %s <= %s THEN %s ELSE 0 END)",
                                        db->dialect->stamp, ceiling.text, db->dialect->stamp);
    AUTO_FREE char *list =
        xasprintf("(SELECT value ->> 0 AS account_id, value ->> 1 AS id, "
                  "CAST(value ->> 2 AS bigint) AS stamp, value ->> 3 AS note FROM %s) AS k",
                  db->dialect->elements);

    buffer_add_text(&table, db->schema);
    if (stream) {
        sql_add_name(&table, sql_table_name(db, stream).text);
        add_revival(table_schema, &revival);
        buffer_add_text(&history, db->schema);
        sql_add_name(&history, sql_history_name(stream).text);
        sql_add_literal(db, stream, &stream_text);
    }
    AUTO_FREE char *layout =
        xasprintf(db->dialect->layout ?: "NULL%.0s%.0s", db->schema, buffer_text(&table));
    const char *const placeholders[][2] = {
        {"{brace}", "{"},
        {"{layout}", layout},
        {"{schema}", db->schema},
        {"{table}", buffer_text(&table)},
        {"{list}", list},
        {"{pipeline}", "$5"},
        {"{account}", "$6"},
        {"{epoch}", "CAST($7 AS bigint)"},
        {"{stream}", "$8"},
        {"{stream_text}", buffer_text(&stream_text)}, /* for a script, which has no values */
        {"{time_type}", db->dialect->time_type},
        {"{json_type}", db->dialect->json_type},
        {"{time}", db->dialect->time},
        {"{elements}", db->dialect->elements},
        {"{listed_ids}", db->dialect->listed_ids},
        {"{json}", db->dialect->json},
        {"{now}", db->dialect->microseconds},
        {"{unflushed}", db->dialect->unflushed ? db->dialect->unflushed : ""},
        {"{stamp}", db->dialect->stamp},
        {"{trusted_stamp}", trusted},
        {"{ceiling}", ceiling.text},
        {"{parent}", table_has_column(table_schema, "_parent_id") ? "t._parent_id" : "NULL"},
        {"{live}", marked ? "t._deleted_at IS NULL" : "true"},
        {"{revive}", buffer_text(&revival)},
        {"{history}", buffer_text(&history)},
        {"{draft_key}", draft_key.text},
        {"{time_of}", db->dialect->time_of[0]},
        {"{/time_of}", db->dialect->time_of[1]},
        {"{seconds_of}", db->dialect->seconds_of[0]},
        {"{/seconds_of}", db->dialect->seconds_of[1]},
        {"{content_of}", db->dialect->content_of[0]},
        {"{/content_of}", db->dialect->content_of[1]},
        {"{digest_of}", db->dialect->digest_of[0]},
        {"{/digest_of}", db->dialect->digest_of[1]},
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

void sql_add_expanded(const struct sql_destination *db, const char *stream, const char *pattern,
                      struct buffer *sql)
{
    AUTO_FREE char *expanded = sql_expand(db, stream, pattern);

    buffer_add_text(sql, expanded);
}

bool sql_execute(struct sql_destination *db, const char *script, struct error *error)
{
    if (!db->must_release_savepoint)
        return !*script || db->dialect->execute(db, script, error);

    AUTO_FREE char *both = xasprintf("RELEASE try; %s; %s", db->usual_waits ?: "", script);

    db->must_release_savepoint = false;
    return db->dialect->execute(db, both, error);
}

static json_t *run_query(struct sql_destination *db, const char *stream, const char *sql,
                         const char *const values[SQL_OWN_VALUES], struct error *error)
{
    struct sql_digits epoch = sql_digits(db->epoch);
    const char *all[SQL_VALUES] = {
        [SQL_OWN_VALUES] = db->pipeline_id, db->request->owner.account_id, epoch.text, stream};

    memcpy(all, values, SQL_OWN_VALUES * sizeof *all);
    return sql_execute(db, "", error) ? db->dialect->query(db, sql, all, error) : NULL;
}

json_t *sql_query(struct sql_destination *db, const char *stream, struct error *error,
                  const char *pattern, ...)
{
    AUTO_FREE char *sql = sql_expand(db, stream, pattern);
    const char *values[SQL_OWN_VALUES] = {0};
    va_list arguments;

    va_start(arguments, pattern);
    for (size_t i = 0; i < SQL_OWN_VALUES && (values[i] = va_arg(arguments, const char *));)
        i++;
    va_end(arguments);
    return run_query(db, stream, sql, values, error);
}

json_t *sql_query_expanded(struct sql_destination *db, const char *sql, const char *value,
                           struct error *error)
{
    return run_query(db, NULL, sql, (const char *[SQL_OWN_VALUES]){value}, error);
}

bool sql_run(struct sql_destination *db, const char *stream, struct error *error,
             const char *pattern, const char *value)
{
    AUTO_JSON json_t *rows = sql_query(db, stream, error, pattern, value, NULL);
    return rows;
}

bool sql_run_all(struct sql_destination *db, const char *stream, struct error *error,
                 const char *const *patterns, size_t count, const char *value)
{
    for (size_t i = 0; i < count; i++)
        if (!sql_run(db, stream, error, patterns[i], value))
            return false;
    return true;
}
