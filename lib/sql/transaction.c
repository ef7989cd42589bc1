/* Transactions, and the savepoints that keep one table's failure from ending them. */
#include "sql/changes.h"
#include "sql/private.h"

#include "common/crash.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>

bool sql_end_transaction(struct sql_destination *db, bool ok, struct error *error)
{
    CRASH_AROUND(ok ? "tables" : NULL);
    AUTO_BUFFER struct buffer script = {0};
    struct error ignored;

    buffer_add_text(&script, buffer_text(&db->last_statements));
    buffer_free(&db->last_statements);
    changes_add_closing(db, &script);
    changes_forget_transaction(db);
    buffer_add_text(&script, "COMMIT");
    if (ok && sql_execute(db, script.data, error))
        return true;
    db->must_release_savepoint = false;
    sql_execute(db, "ROLLBACK", &ignored);
    return false;
}

bool sql_end_counted(struct sql_destination *db, int writes, bool ok, struct error *error)
{
    const struct sink *sink = db->request->sink;

    if (!sql_end_transaction(db, ok, error))
        return false;
    db->commits += writes;
    if (db->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{sI ss*}", "count", (json_int_t)db->commits, "destination_id",
                             db->destination_id));
    return true;
}

void sql_note_lock(struct sql_destination *db, const char *stream, bool is_locked)
{
    if (is_locked)
        json_object_set_new(db->locked, stream, json_true());
    else
        json_object_del(db->locked, stream);
}

json_t *sql_fetch(struct sql_destination *db, const char *stream, struct error *error,
                  const char *pattern, const char *const values[SQL_OWN_VALUES])
{
    bool reads_table = strstr(pattern, "{table}");
    bool is_brief = reads_table && db->brief_waits && json_object_get(db->locked, stream);
    double since = 0;

    do {
        AUTO_JSON json_t *rows = NULL;

        if (db->dialect->begin(db, false, error) &&
            (!is_brief || sql_execute(db, db->brief_waits, error)))
            rows = sql_query(db, stream, error, pattern, values[0], values[1], values[2], values[3],
                             NULL);
        if (reads_table)
            sql_note_lock(db, stream, !rows);
        if (sql_end_transaction(db, rows, error))
            return json_incref(rows);
    } while (!is_brief && sql_wait_for_lock(db, &since, error));
    return NULL;
}

static bool has_code(const struct error *error, const char *const *codes)
{
    while (*codes && !text_equal(error->code, *codes))
        codes++;
    return *codes;
}

bool is_row_error(const struct error *error)
{
    return has_code(error, (const char *[]){"constraint", "bad_value", "too_large",
                                            "trigger_refused", "row_security", NULL});
}

bool is_account_error(const struct error *error)
{
    return has_code(error, (const char *[]){"stream_owned", "mode_mismatch", NULL});
}

bool is_table_error(const struct error *error)
{
    return is_row_error(error) || is_account_error(error) ||
           has_code(error, (const char *[]){"lock_timeout", "deadlock", "permission_denied",
                                            "table_unfit", "sqlite_failed", NULL});
}

bool savepoint_begin(struct sql_destination *db, struct error *error)
{
    AUTO_FREE char *script = xasprintf("SAVEPOINT try; %s", db->brief_waits ?: "");

    return sql_execute(db, script, error);
}

bool savepoint_end(struct sql_destination *db, bool done, struct error *error)
{
    struct error ignored;

    if (!done)
        return is_table_error(error) && sql_execute(db, "ROLLBACK TO try; RELEASE try", &ignored);
    db->must_release_savepoint = true;
    return true;
}
