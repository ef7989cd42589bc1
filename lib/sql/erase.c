/*
 * Erasing a customer. Its id goes into `_erased` first, and from then on writers store nothing of
 * it (see erased.c). A sweep then removes what is stored. A writer sweeps too when it has added an
 * id, since a dispute may be stored before its charge.
 */
#include "sql/personal.h"
#include "sql/upkeep.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

enum {
    LOCK_SECONDS = 20,       /* for which an erase tries to get a lock */
    WRITER_LOCK_SECONDS = 1, /* a writer has other work */
    REST_FACTOR = 10,        /* a writer spends at most a tenth of its time on sweeps */
};

static bool purge(struct sweep *sweep, struct error *error)
{
    struct sql_destination *db = sweep->db;
    static const char statement[] = "UPDATE {schema}_runners SET must_purge = NULL WHERE " MINE;

    db->erasure.must_purge =
        db->dialect->purge && !(db->dialect->purge(db, sweep->lock_seconds, error) &&
                                sweep_run(sweep, true, statement, error));
    return !db->erasure.must_purge;
}

static bool prepare(struct sql_destination *db, struct error *error)
{
    return sql_end_transaction(db,
                               db->dialect->begin(db, true, error) &&
                                   sql_load_table_schemas(db, NULL, error) &&
                                   bookkeeping_upgrade(db, error) && sql_check_mode(db, error),
                               error);
}

/*
 * Asking again for a finished erasure starts a new pass, which looks at all its rows again, in
 * case some were put back from a backup. An unfinished one goes on where it was.
 */
static bool add_customer(struct sweep *sweep, const char *id, struct error *error)
{
    static const char statement[] =
        "INSERT INTO {schema}_erased AS e (account_id, id, stage, pass, erased_at) "
        "SELECT {account}, id, stamp, {now}, CURRENT_TIMESTAMP FROM {list} WHERE true "
        "ON CONFLICT (account_id, id) DO UPDATE SET erased_at = coalesce(e.erased_at, "
        "excluded.erased_at), stage = excluded.stage, pass = CASE WHEN e.erased_at IS NOT NULL "
        "AND EXISTS (SELECT 1 FROM {schema}_erased WHERE " PENDING " AND pass = e.pass) "
        "THEN e.pass WHEN excluded.pass > e.pass THEN excluded.pass ELSE e.pass + 1 END "
        "RETURNING pass";

    sql_list_add(&sweep->keys, NULL, id, STAGE_ROWS, NULL);
    if (!sweep_run(sweep, true, statement, error))
        return false;
    sweep->pass.number = sql_number(json_array_get(sweep->found, 0), 0);
    return true;
}

static void warn_of_users_tables(const struct sweep *sweep)
{
    AUTO_BUFFER struct buffer names = {0};
    struct error warning;
    const char *table;
    json_t *stream;

    json_object_foreach (sweep->tables, table, stream)
        if (json_is_null(stream))
            buffer_printf(&names, "%s%s", names.size ? ", " : "", table);
    if (!names.size)
        return;
    error_set(&warning, ERROR_BLOCKED, "rows_left",
              "these tables look like copies of syncd's, and were left as they are: %s",
              names.data);
    error_hint(&warning, "if they hold the customer's data, make them again or remove it yourself");
    sink_warn(sweep->db->request->sink, &warning);
}

static void warn_of_untied_streams(const struct destination_request *request)
{
    const json_t *keys = personal_table_ties(request->personal)->customer_keys;
    const struct catalog *catalog = request->catalog;
    struct error warning;

    for (const struct stream *each = catalog->streams; each < catalog->streams + catalog->count;
         each++)
        for (size_t i = 0; i < each->omitted_count; i++) {
            const char *field = each->columns[each->column_count + i].name;

            if (!json_contains_text(keys, field))
                continue;
            error_set(&warning, ERROR_BLOCKED, "rows_left",
                      "stream \"%s\" leaves out \"%s\", so some of the customer's rows there may "
                      "not have been found",
                      each->name, field);
            error_hint(&warning, "if the stream has personal fields, store that field too");
            sink_warn(request->sink, &warning);
        }
}

static void report(const struct sweep *sweep, const char *id)
{
    const struct sink *sink = sweep->db->request->sink;
    struct error warning;

    sink_log(sink, LOG_INFO, "erased customer %s; stored objects that held its data: %s", id,
             count_format(sweep->rewriter.rewritten).text);
    warn_of_users_tables(sweep);
    warn_of_untied_streams(sweep->db->request);
    if (sweep->pass.tied)
        return;
    error_set(&warning, ERROR_NOT_FOUND, "no_such_customer", "no stored row names customer %s", id);
    error_hint(
        &warning,
        "check the id; rows that arrive later for this customer are stored without personal data");
    sink_warn(sink, &warning);
}

bool sql_erase(const struct destination_request *request, const char *id, bool *has_more,
               struct error *error)
{
    struct sql_destination *db = sql_connect(request, CONNECT_TO_WRITE, prepare, error);

    if (!db)
        return false;

    struct sweep *sweep = sweep_new(db, LOCK_SECONDS);
    bool ok = add_customer(sweep, id, error) && sweep_pending(sweep, error) && purge(sweep, error);

    if (ok)
        report(sweep, id);
    *has_more = !ok && text_equal(error->code, "interrupted");
    sweep_free(sweep);
    sql_close(db);
    return ok || *has_more;
}

static bool follow_up(struct sql_destination *db, double lock_seconds, struct error *error)
{
    struct erasure_work *work = &db->erasure;
    struct sweep *sweep = sweep_new(db, lock_seconds);

    work->is_pending = work->is_pending && !sweep_pending(sweep, error);

    /* One purge is enough, after the last scrub. */
    bool ok =
        !work->is_pending && (!work->must_purge || scrub_is_unfinished(db) || purge(sweep, error));

    sweep_free(sweep);
    return ok || text_equal(error->code, "interrupted");
}

bool erasure_advance(struct sql_destination *db, bool at_once, struct error *error)
{
    struct erasure_work *work = &db->erasure;
    double start = clock_monotonic();

    if ((!work->is_pending && !work->must_purge) || (!at_once && start < work->due_at))
        return true;
    if (!sql_borrow(db, error))
        return false;

    bool ok = follow_up(db, WRITER_LOCK_SECONDS, error);

    work->due_at = start + (clock_monotonic() - start) * REST_FACTOR;
    upkeep_note(&work->refusal, ok, error);

    /* A purge can need more disk space than syncing does, so its failure stops nothing else. */
    bool is_owed = !ok && (!work->is_pending || is_table_error(error));

    /* A wait for a lane's connection may have ended with none. */
    return ok || (is_owed && sql_borrow(db, error));
}

void erasure_add_owed(const struct sql_destination *db, json_t *lines)
{
    upkeep_add_owed(db, &db->erasure.refusal, NULL, "the removal of personal data", lines);
}

bool sql_finish(void *handle, struct error *error)
{
    struct sql_destination *db = handle;

    return db->erasure.refusal.at || (!db->erasure.is_pending && !db->erasure.must_purge) ||
           (sql_borrow(db, error) && follow_up(db, LOCK_SECONDS, error));
}
