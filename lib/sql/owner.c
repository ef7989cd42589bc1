/* Setting up, and opening: which runner of a pipeline may write. */
#include "sql/private.h"

#include "common/json.h"
#include "common/text.h"

bool tables_check_writer(struct tables *tables, struct error *error)
{
    const struct owner *owner = &tables->request->owner;

    if (!owner->store_id || !owner->yields)
        return true;

    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT store_id FROM {schema}_runners WHERE " MINE " AND store_id <> $1",
                     owner->store_id, NULL);

    return rows && owner_check_writer(owner, sql_cell(json_array_get(rows, 0), 0), error);
}

bool tables_fenced(struct tables *tables, struct error *error)
{
    if (!tables_check_writer(tables, error))
        return false;
    error_set(error, ERROR_FENCED, "fenced",
              "another run of pipeline \"%s\" has taken over the destination", tables->pipeline_id);
    return error_hint(error, "if this recurs, see whether two daemons or a `syncd sync` share the "
                             "id, and whether the clock is behind");
}

static bool take_epoch(struct tables *tables, struct error *error)
{
    const struct owner *owner = &tables->request->owner;

    tables->epoch = owner->epoch;
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "INSERT INTO {schema}_runners AS r (pipeline_id, source_account_id, epoch, store_id) "
        "VALUES ({pipeline}, {account}, coalesce(nullif({epoch}, 0), 1), $1) "
        "ON CONFLICT (pipeline_id, source_account_id) DO UPDATE SET lost_table = NULL, "
        "store_id = $1, epoch = coalesce(nullif({epoch}, 0), r.epoch + 1) "
        "WHERE ({epoch} = 0 OR {epoch} >= r.epoch) AND ($2 = 'takes' OR coalesce(r.store_id, $1) = "
        "$1) "
        "RETURNING epoch, checkpoint_number",
        owner->store_id ? owner->store_id : "",
        owner->store_id && owner->yields ? "yields" : "takes", NULL);
    tables->epoch = sql_number(json_array_get(rows, 0), 0);
    tables->commits = sql_number(json_array_get(rows, 0), 1);
    return rows && (json_array_size(rows) || tables_fenced(tables, error));
}

static bool set_up(struct tables *tables, struct error *error)
{
    const struct sink *sink = tables->request->sink;

    if (!tables_finish(tables,
                       tables->dialect->begin(tables, true, error) &&
                           tables_make(tables, true, error) &&
                           tables_identify_unnamed(tables, true, error) &&
                           tables_claim_catalog(tables, NULL, error),
                       error))
        return false;
    if (tables->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{ss}", "destination_id", tables->destination_id));
    return true;
}

bool tables_setup(const struct destination_request *request, struct error *error)
{
    struct tables *tables = tables_connect(request, CONNECT_TO_FILL, set_up, error);
    bool done = tables;

    tables_close(tables);
    return done;
}

/* Brings what is recorded of the streams in line with the catalog and the tables. */
static bool take_streams(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *kept = parked_take_turn(tables, error);

    return kept && tables_claim_catalog(tables, kept, error) &&
           parked_drop_outdated(tables, error) && owed_survey(tables, error) &&
           emptied_forget(tables, error) && scrub_plan(tables, error);
}

static bool take_over(struct tables *tables, struct error *error)
{
    return tables_finish_counted(tables, 0,
                                 tables->dialect->begin(tables, true, error) &&
                                     tables_make(tables, false, error) &&
                                     tables_identify_unnamed(tables, true, error) &&
                                     take_epoch(tables, error) && take_streams(tables, error),
                                 error);
}

void *tables_open(const struct destination_request *request, struct error *error)
{
    return tables_connect(request, CONNECT_TO_FILL, take_over, error);
}
