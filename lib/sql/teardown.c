/* Giving up a pipeline's claims and checkpoint, and deleting the rows that it has written. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

#define WRITTEN_ACCOUNT                                                                            \
    "IN (SELECT account_id FROM {schema}_copies WHERE " MINE " AND stream = {stream})"

/* A user's trigger or row security policy can make a DELETE skip rows with no error. */
static bool delete_rows(struct tables *tables, const char *stream, struct error *error)
{
    if (!tables_run(tables, stream, error, "DELETE FROM {table} WHERE _account_id " WRITTEN_ACCOUNT,
                    NULL))
        return false;

    AUTO_JSON json_t *left =
        tables_query(tables, stream, error,
                     "SELECT 1 FROM {table} WHERE _account_id " WRITTEN_ACCOUNT " LIMIT 1", NULL);

    if (!json_array_size(left))
        return left;
    error_set(error, ERROR_BLOCKED, "trigger_refused", "a trigger or a policy keeps them");
    return error_hint(error, "delete them by hand");
}

/* A lock will pass, so the teardown fails and is tried again. Any other refusal is told. */
static bool drop_stream(struct tables *tables, const char *stream, struct error *error)
{
    static const char *const forget[] = {
        "DELETE FROM {schema}_tombstones WHERE stream = {stream} AND account_id " WRITTEN_ACCOUNT,
        "DELETE FROM {schema}_child_sets WHERE stream = {stream} AND account_id " WRITTEN_ACCOUNT,
        "DELETE FROM {schema}_copies WHERE " MINE " AND stream = {stream}",
    };
    const char *usual_waits = tables->dialect->usual_waits;
    AUTO_BUFFER struct buffer list = {0};

    sql_list_add(&list, NULL, sql_name(stream).text, 0, NULL);
    if (!tables_describe(tables, &list, error) || !tables_try_begin(tables, error))
        return false;

    bool done = (!usual_waits || tables->dialect->execute(tables, usual_waits, error)) &&
                (!shape_has_column(tables_shape(tables, stream), "_raw_data") ||
                 delete_rows(tables, stream, error));

    for (size_t i = 0; done && i < COUNT_OF(forget); i++)
        done = tables_run(tables, stream, error, forget[i], NULL);
    if ((!done && error->kind == ERROR_TRANSIENT) || !tables_try_end(tables, done, error))
        return false;
    if (!done) {
        error_prefix(error, "the rows of stream \"%s\" were not deleted", stream);
        sink_warn(tables->request->sink, error);
    }
    return true;
}

/* Rows that 0.1.0 or another program left may or may not be this pipeline's. */
static bool warn_of_unrecorded_rows(struct tables *tables, struct error *error)
{
    const char *account_id = tables->request->owner.account_id, *name;
    AUTO_JSON json_t *asked = tables_list_all(tables, account_id, error);
    AUTO_JSON json_t *recorded =
        !asked ? NULL
        : tables_shape(tables, "_copies")
            ? tables_query(tables, NULL, error,
                           "SELECT stream FROM {schema}_copies WHERE account_id = {account}", NULL)
            : json_array();
    AUTO_BUFFER struct buffer names = {0};
    struct error warning;
    json_t *row;
    size_t i;

    json_array_foreach (recorded, i, row)
        json_object_del(asked, sql_name(sql_cell(row, 0)).text);

    AUTO_JSON json_t *found =
        recorded ? tables_probe(tables, asked, HAS_ROWS_OF("k.account_id"), error) : NULL;

    json_object_foreach (found, name, row)
        if (sql_cell(row, 1))
            buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
    if (!names.size)
        return found;
    error_set(&warning, ERROR_BLOCKED, "rows_left",
              "rows of account \"%s\" were not deleted, since nothing records which pipeline wrote "
              "them; they are in: %s",
              account_id, names.data);
    error_hint(&warning, "if they are to go, delete them by hand, by their _account_id");
    sink_warn(tables->request->sink, &warning);
    return true;
}

static bool drop_rows(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error, "SELECT DISTINCT stream FROM {schema}_copies WHERE " MINE, NULL);
    bool ok = rows;

    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = drop_stream(tables, sql_cell(json_array_get(rows, i), 0), error);
    return ok;
}

/* Brings 0.1.0's bookkeeping up to date, so that its claims are recorded before they go. */
static bool upgrade(struct tables *tables, struct error *error)
{
    const struct dialect *dialect = tables->dialect;
    AUTO_BUFFER struct buffer sql = {0};

    bookkeeping_plan(tables, &sql);
    if (!sql.size)
        return true;
    if (dialect->lock_schema &&
        !(dialect->lock_schema(tables, error) && tables_survey(tables, NULL, error)))
        return false;
    buffer_truncate(&sql, 0);
    bookkeeping_plan(tables, &sql);
    return dialect->execute(tables, buffer_text(&sql), error) && tables_survey(tables, NULL, error);
}

/*
 * Fails if the copy under this id is another's: a live one, to a pipeline with a test key, or one
 * that another writer has taken over and that the caller does not ask to delete.
 */
static bool check_is_ours(struct tables *tables, struct error *error)
{
    const struct destination_request *request = tables->request;

    return (!text_equal(request->owner.mode, "test") || tables_check_mode(tables, error)) &&
           (request->drop_data || tables_check_writer(tables, error));
}

static bool give_up(struct tables *tables, struct error *error)
{
    /* The first one waits for a batch in flight, and refuses later ones. */
    static const char *const owned[] = {"_runners", "_checkpoints", "_parked",
                                        "_marks",   "_owed",        "_pipelines"};
    bool ok = upgrade(tables, error) && tables_identify_unnamed(tables, false, error);

    if (ok && !check_is_ours(tables, error)) {
        if (!text_equal(error->code, "mode_mismatch") && !text_equal(error->code, "another_writer"))
            return false;
        error_prefix(error, "the destination was left as it is");
        *error->hint = 0;
        sink_warn(tables->request->sink, error);
        return true;
    }
    for (size_t i = 0; ok && i < COUNT_OF(owned); i++)
        ok = tables_run(tables, owned[i], error, "DELETE FROM {table} WHERE " MINE, NULL);
    return ok && (!tables->request->drop_data || drop_rows(tables, error));
}

static bool tear_down(struct tables *tables, struct error *error)
{
    const struct destination_request *request = tables->request;
    bool ok = tables->dialect->begin(tables, true, error) && tables_survey(tables, NULL, error);

    if (ok && !(request->spared_id && text_equal(request->spared_id, tables->destination_id)))
        ok = (!tables_shape(tables, "_pipelines") || give_up(tables, error)) &&
             (!request->drop_data || warn_of_unrecorded_rows(tables, error));
    return tables_finish(tables, ok, error);
}

bool tables_teardown(const struct destination_request *request, struct error *error)
{
    return tables_visit(request, tear_down, error);
}
