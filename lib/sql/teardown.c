/* Releasing a pipeline's claims and checkpoint, and deleting the rows that it has written. */
#include "sql/changes.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#define WRITTEN_ACCOUNT                                                                            \
    "IN (SELECT account_id FROM {schema}_copies WHERE " MINE " AND stream = {stream})"

/* A user's trigger or row security policy can make a DELETE skip rows with no error. */
static bool delete_rows(struct sql_destination *db, const char *stream, const char *table,
                        struct error *error)
{
    AUTO_FREE char *removal = xasprintf("DELETE FROM %s WHERE _account_id " WRITTEN_ACCOUNT, table);
    AUTO_FREE char *search =
        xasprintf("SELECT 1 FROM %s WHERE _account_id " WRITTEN_ACCOUNT " LIMIT 1", table);

    if (!sql_run(db, stream, error, removal, NULL))
        return false;

    AUTO_JSON json_t *left = sql_query(db, stream, error, search, NULL);

    if (!json_array_size(left))
        return left;
    error_set(error, ERROR_BLOCKED, "trigger_refused",
              "a trigger or a policy prevents their deletion");
    return error_hint(error, "delete them by hand");
}

/* A lock fails the teardown, which is then retried. Any other refusal becomes a warning. */
static bool drop_stream(struct sql_destination *db, const char *stream, struct error *error)
{
    static const char *const forget[] = {
        "DELETE FROM {schema}_changes WHERE stream = {stream} AND account_id " WRITTEN_ACCOUNT,
        "DELETE FROM {schema}_tombstones WHERE stream = {stream} AND account_id " WRITTEN_ACCOUNT,
        "DELETE FROM {schema}_child_sets WHERE stream = {stream} AND account_id " WRITTEN_ACCOUNT,
        "DELETE FROM {schema}_copies WHERE " MINE " AND stream = {stream}",
    };
    const char *usual_waits = db->usual_waits;
    AUTO_BUFFER struct buffer list = {0};

    sql_list_add(&list, NULL, sql_table_name(db, stream).text, 0, NULL);
    sql_list_add(&list, NULL, sql_history_name(stream).text, 0, NULL);
    if (!sql_describe(db, &list, error) || !savepoint_begin(db, error))
        return false;

    bool done = (!usual_waits || sql_execute(db, usual_waits, error)) &&
                (!table_has_column(sql_table_schema(db, stream), "_raw_data") ||
                 delete_rows(db, stream, "{table}", error)) &&
                (!history_table_exists(db, stream) || delete_rows(db, stream, "{history}", error));

    done = done && sql_run_all(db, stream, error, forget, COUNT_OF(forget), NULL);
    if ((!done && error->kind == ERROR_TRANSIENT) || !savepoint_end(db, done, error))
        return false;
    if (done) {
        changes_note_gap(db, stream);
    } else {
        error_prefix(error, "the rows of stream \"%s\" were not deleted", stream);
        sink_warn(db->request->sink, error);
    }
    return true;
}

/* Rows that 0.1.0 or another program left may or may not be this pipeline's. */
static bool warn_of_unrecorded_rows(struct sql_destination *db, struct error *error)
{
    const char *account_id = db->request->owner.account_id, *name;
    AUTO_JSON json_t *asked = sql_list_tables(db, account_id, error);
    AUTO_JSON json_t *recorded =
        !asked ? NULL
        : sql_table_schema(db, "_copies")
            ? sql_query(db, NULL, error,
                        "SELECT stream FROM {schema}_copies WHERE account_id = {account}", NULL)
            : json_array();
    AUTO_BUFFER struct buffer names = {0};
    struct error warning;
    json_t *row;
    size_t i;

    history_leave_out_tables(db, asked);
    json_array_foreach (recorded, i, row)
        json_object_del(asked, sql_table_name(db, sql_cell(row, 0)).text);

    AUTO_JSON json_t *found =
        recorded ? sql_query_each_table(db, asked, HAS_ROWS_OF("k.account_id"), error) : NULL;

    json_object_foreach (found, name, row)
        if (sql_cell(row, 1))
            buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
    if (!names.size)
        return found;
    error_set(&warning, ERROR_BLOCKED, "rows_left",
              "rows of account \"%s\" were not deleted, since nothing records which pipeline wrote "
              "them; they are in: %s",
              account_id, names.data);
    error_hint(&warning, "to remove them, delete them by hand, by their _account_id");
    sink_warn(db->request->sink, &warning);
    return true;
}

static bool drop_rows(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error, "SELECT DISTINCT stream FROM {schema}_copies WHERE " MINE, NULL);
    bool ok = rows;

    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = drop_stream(db, sql_cell(json_array_get(rows, i), 0), error);
    return ok;
}

/*
 * Fails if the copy under this id is someone else's: it is live and our key is a test key, or
 * another writer has taken it over and the caller does not ask to delete the data.
 */
static bool check_is_ours(struct sql_destination *db, struct error *error)
{
    const struct destination_request *request = db->request;

    return (!text_equal(request->owner.mode, "test") || sql_check_mode(db, error)) &&
           (request->drop_data || sql_check_writer(db, error));
}

static bool release_pipeline(struct sql_destination *db, struct error *error)
{
    /* Deleting from `_runners` first waits for a batch in flight, and fences off later ones. */
    static const char *const owned[] = {"_runners",   "_checkpoints",   "_parked",
                                        "_marks",     "_listed",        "_owed",
                                        "_pipelines", "_account_status"};
    /* 0.1.0's claims must be recorded before they go. */
    bool ok = bookkeeping_upgrade(db, error) && sql_choose_default_id(db, false, error);

    if (ok && !check_is_ours(db, error)) {
        if (!text_equal(error->code, "mode_mismatch") && !text_equal(error->code, "another_writer"))
            return false;
        error_prefix(error, "the destination was left as it is");
        *error->hint = 0;
        sink_warn(db->request->sink, error);
        return true;
    }
    for (size_t i = 0; ok && i < COUNT_OF(owned); i++)
        ok = sql_run(db, owned[i], error, "DELETE FROM {table} WHERE " MINE, NULL);
    return ok && (!db->request->drop_data || drop_rows(db, error));
}

static bool tear_down(struct sql_destination *db, struct error *error)
{
    const struct destination_request *request = db->request;
    bool ok = db->dialect->begin(db, true, error) && sql_load_table_schemas(db, NULL, error);

    if (ok && !(request->spared_id && text_equal(request->spared_id, db->destination_id)))
        ok = (!sql_table_schema(db, "_pipelines") || release_pipeline(db, error)) &&
             (!request->drop_data || warn_of_unrecorded_rows(db, error));
    return sql_end_transaction(db, ok, error);
}

bool sql_teardown(const struct destination_request *request, struct error *error)
{
    return sql_with_connection(request, tear_down, error);
}
