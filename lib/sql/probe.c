/* Looking at users' tables in such a way that a lock or a fault on one does not stop the rest. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

enum { TABLES_IN_STATEMENT = 200 }; /* SQLite unites at most 500 selects */

static bool has_code(const struct error *error, const char *const *codes)
{
    while (*codes && !text_equal(error->code, *codes))
        codes++;
    return *codes;
}

bool is_fault_of_row(const struct error *error)
{
    return has_code(error, (const char *[]){"constraint", "bad_value", "too_large",
                                            "trigger_refused", "row_security", NULL});
}

bool is_fault_of_account(const struct error *error)
{
    return has_code(error, (const char *[]){"stream_owned", "mode_mismatch", NULL});
}

bool is_fault_of_table(const struct error *error)
{
    return is_fault_of_row(error) || is_fault_of_account(error) ||
           has_code(error, (const char *[]){"lock_timeout", "deadlock", "permission_denied",
                                            "table_unfit", "sqlite_failed", NULL});
}

void tables_note_lock(struct tables *tables, const char *stream, bool is_locked)
{
    if (is_locked)
        json_object_set_new(tables->locked, stream, json_true());
    else
        json_object_del(tables->locked, stream);
}

/* Runs `first`, and then `second` unless it is NULL, in one round trip. */
static bool execute_both(struct tables *tables, const char *first, const char *second,
                         struct error *error)
{
    AUTO_FREE char *script = xasprintf("%s; %s", first, second ? second : "");

    return tables->dialect->execute(tables, script, error);
}

bool tables_try_begin(struct tables *tables, struct error *error)
{
    return execute_both(tables, "SAVEPOINT try", tables->dialect->brief_waits, error);
}

bool tables_try_end(struct tables *tables, bool done, struct error *error)
{
    struct error ignored;

    if (done)
        return execute_both(tables, "RELEASE try", tables->dialect->usual_waits, error);
    return is_fault_of_table(error) &&
           tables->dialect->execute(tables, "ROLLBACK TO try; RELEASE try", &ignored);
}

struct probe {
    struct tables *tables;
    const json_t *asked;
    const char **names; /* the keys of `asked` */
    const char *columns;
    json_t *found;
};

static json_t *query_tables(const struct probe *probe, size_t first, size_t count,
                            struct error *error)
{
    AUTO_FREE char *head =
        tables_expand(probe->tables, NULL, "WITH asked AS MATERIALIZED (SELECT * FROM {list}) ");
    AUTO_BUFFER struct buffer sql = {0};
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = first; i < first + count; i++) {
        const char *name = probe->names[i];
        AUTO_FREE char *columns = tables_expand(probe->tables, name, probe->columns);

        sql_list_add(&list, json_text(probe->asked, name), name, (int64_t)i, NULL);
        buffer_printf(&sql, "%sSELECT k.id, %s FROM asked AS k WHERE k.stamp = %zu",
                      i == first ? head : " UNION ALL ", columns, i);
    }
    return tables_query_expanded(probe->tables, sql.data, list.data, error);
}

/* Asks many tables in one statement, and halves them to find one that refuses. */
static bool probe_range(const struct probe *probe, size_t first, size_t count, struct error *error)
{
    if (count <= TABLES_IN_STATEMENT) {
        if (!tables_try_begin(probe->tables, error))
            return false;

        AUTO_JSON json_t *rows = query_tables(probe, first, count, error);
        json_t *row;
        size_t i;

        if (!tables_try_end(probe->tables, rows, error))
            return false;
        json_array_foreach (rows, i, row)
            json_object_set(probe->found, sql_cell(row, 0), row);
        if (rows || count == 1)
            return true;
    }
    return probe_range(probe, first, count / 2, error) &&
           probe_range(probe, first + count / 2, count - count / 2, error);
}

json_t *tables_probe(struct tables *tables, const json_t *asked, const char *columns,
                     struct error *error)
{
    AUTO_FREE const char **names = xcalloc(json_object_size(asked), sizeof *names);
    AUTO_JSON json_t *found = json_object();
    const char *name;
    size_t count = 0;
    json_t *unused;

    json_object_foreach ((json_t *)asked, name, unused)
        names[count++] = name;
    return !count || probe_range(&(struct probe){tables, asked, names, columns, found}, 0, count,
                                 error)
               ? json_incref(found)
               : NULL;
}

json_t *tables_list_all(struct tables *tables, const char *account_id, struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error, tables->dialect->list_tables, tables->schema_name, NULL);
    json_t *row, *all = rows ? json_object() : NULL;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set_new(all, sql_cell(row, 0), json_string(account_id));
    return all;
}
