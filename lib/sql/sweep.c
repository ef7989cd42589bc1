/*
 * A sweep takes each pending id of `_erased` through the stages, in short transactions. The rows
 * that it finds add more ids. All progress is in `_erased`, so any run can go on with it.
 */
#include "sql/history.h"
#include "sql/personal.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

enum { IDS_PAGE = 2000 };

typedef bool sweep_step(struct sweep *sweep, struct error *error);

struct sweep *sweep_new(struct sql_destination *db, double lock_seconds)
{
    struct sweep *sweep = xmalloc(sizeof *sweep);

    *sweep = (struct sweep){.db = db, .lock_seconds = lock_seconds, .pass = {.remembers = true}};
    sweep->rewriter = (struct rewriter){erased_decide, &sweep->pass, .needs_purge = true};
    sweep->passed_over = json_object();
    return sweep;
}

void sweep_free(struct sweep *sweep)
{
    json_decref(sweep->passed_over);
    json_decref(sweep->ids);
    json_decref(sweep->tables);
    json_decref(sweep->found);
    json_decref(sweep->after);
    buffer_free(&sweep->keys);
    free(sweep);
}

static json_t *replace(json_t **held, json_t *value)
{
    json_decref(*held);
    return *held = value;
}

/* Waits for locks are brief, so that in a deadlock it is never a writer that gives way. */
static bool transact(struct sweep *sweep, bool writing, sweep_step *step, struct error *error)
{
    struct sql_destination *db = sweep->db;
    double deadline = clock_monotonic() + sweep->lock_seconds, since = 0;

    if (db->request->queue && record_queue_is_stopping(db->request->queue))
        return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
    while (!sql_end_transaction(db,
                                db->dialect->begin(db, writing, error) &&
                                    sql_execute(db, db->brief_waits ?: "", error) &&
                                    step(sweep, error),
                                error))
        if (!is_table_lock(error) || clock_monotonic() > deadline ||
            (db->has_borrowed && !sql_wait_for_lock(db, &since, error)))
            return false;
    return true;
}

static bool run_statement(struct sweep *sweep, struct error *error)
{
    return replace(&sweep->found,
                   sql_query(sweep->db, NULL, error, sweep->text, sweep->keys.data, NULL));
}

bool sweep_run(struct sweep *sweep, bool writing, const char *pattern, struct error *error)
{
    sweep->text = pattern;
    return transact(sweep, writing, run_statement, error);
}

/*
 * Waits for the commits under way, which may have looked the ids up too early. The flag tells a
 * writer whose statement began before the first erasure, and which is waiting for this row.
 */
static bool wait_for_writers(struct sweep *sweep, struct error *error)
{
    static const char find[] =
        "SELECT source_account_id, pipeline_id FROM {schema}_runners "
        "WHERE " IN_OWN_ACCOUNTS(
            "source_account_id") " OR source_account_id IN "
                                 "(SELECT source_account_id FROM {schema}_copies WHERE "
                                 "account_id = {account})";

    if (!sweep_run(sweep, false, find, error))
        return false;

    AUTO_JSON json_t *runners = json_incref(sweep->found);
    const json_t *runner;
    size_t i;

    static const char take[] = "UPDATE {schema}_runners AS r SET has_erasures = 'yes' FROM {list} "
                               "WHERE r.source_account_id = k.account_id AND r.pipeline_id = k.id";

    json_array_foreach (runners, i, runner) {
        buffer_truncate(&sweep->keys, 0);
        sql_list_add(&sweep->keys, sql_cell(runner, 0), sql_cell(runner, 1), 0, NULL);
        if (!sweep_run(sweep, true, take, error))
            return error_prefix(error, "waiting for pipeline \"%s\"", sql_cell(runner, 1));
    }
    return true;
}

static bool search(struct sweep *sweep, struct error *error)
{
    return replace(&sweep->found,
                   sweep->table ? search_table(sweep->db, &sweep->search, sweep->stream,
                                               sweep->table, sweep->after, error)
                                : search_changes(sweep->db, &sweep->search, sweep->after, error));
}

/* A table's page is written between its owner's commits, which may copy its rows and versions. */
static bool rewrite_keys(struct sweep *sweep, struct error *error)
{
    struct sql_destination *db = sweep->db;

    if (!sweep->table)
        return rewrite_changes(db, &sweep->keys, &sweep->rewriter, error);
    return sql_run(
               db, sweep->stream, error,
               "UPDATE {schema}_runners SET has_erasures = 'yes' "
               "WHERE (pipeline_id, source_account_id) IN (SELECT pipeline_id, source_account_id "
               "FROM {schema}_pipelines WHERE stream = {stream} "
               "AND account_id IN (SELECT account_id FROM {list}))",
               sweep->keys.data) &&
           rewrite_table(db, sweep->stream, sweep->table, &sweep->keys, &sweep->rewriter, error);
}

static bool rewrite_found(struct sweep *sweep, struct error *error)
{
    for (size_t i = 0, count = json_array_size(sweep->found); i < count;) {
        buffer_truncate(&sweep->keys, 0);
        do {
            const json_t *row = json_array_get(sweep->found, i);

            sql_list_add(&sweep->keys, sql_cell(row, 0), sql_cell(row, 1) ?: "",
                         sweep->table ? 0 : sql_number(row, 0), NULL);
        } while (++i < count && i % REWRITE_PAGE);
        if (!transact(sweep, true, rewrite_keys, error))
            return false;
    }
    return true;
}

static bool analyze(struct sweep *sweep, struct error *error)
{
    return sql_run(sweep->db, sweep->table ?: "_changes", error, sweep->db->dialect->analyze, NULL);
}

/* Both are NULL for the feed. */
static bool sweep_table(struct sweep *sweep, const char *stream, const char *table,
                        struct error *error)
{
    int64_t before = sweep->rewriter.rewritten;

    sweep->stream = stream;
    sweep->table = table;
    replace(&sweep->after, NULL);
    do {
        if (!transact(sweep, false, search, error) || !rewrite_found(sweep, error))
            return error_prefix(error, "table \"%s\"", table ?: "_changes");
    } while (replace(&sweep->after, json_incref(json_array_get(sweep->found, SEARCH_PAGE - 1))));
    return sweep->rewriter.rewritten == before || !sweep->db->dialect->analyze ||
           transact(sweep, true, analyze, error);
}

static bool rewrite_owed_page(struct sweep *sweep, struct error *error)
{
    /* The position moves only with the commit. */
    replace(&sweep->found, json_incref(sweep->after));
    return rewrite_owed(sweep->db, NULL, IN_OWN_ACCOUNTS("account_id"), &sweep->found,
                        &sweep->rewriter, error);
}

static bool sweep_owed(struct sweep *sweep, struct error *error)
{
    replace(&sweep->after, NULL);
    do {
        if (!transact(sweep, true, rewrite_owed_page, error))
            return false;
    } while (replace(&sweep->after, json_incref(sweep->found)));
    return true;
}

/*
 * Call it when a table has failed. One that no pipeline is known to have written for these accounts
 * may be another role's. If it refuses us, it must not stop the erasure.
 */
static bool pass_over(struct sweep *sweep, const char *stream, const char *table,
                      struct error *error)
{
    static const char find[] = "SELECT 1 FROM {schema}_copies WHERE " LISTED_STREAM
                               " AND " IN_OWN_ACCOUNTS("account_id") " LIMIT 1";
    struct error refusal = *error;

    if (refusal.kind != ERROR_BLOCKED)
        return false;
    buffer_truncate(&sweep->keys, 0);
    sql_list_add(&sweep->keys, NULL, stream, 0, NULL);
    if (!sweep_run(sweep, false, find, error))
        return false;
    *error = refusal;
    if (json_array_size(sweep->found))
        return false;
    error_prefix(&refusal, "a table that is not this pipeline's was left as it is");
    sink_warn(sweep->db->request->sink, &refusal);
    json_object_set_new(sweep->passed_over, table, json_true());
    return true;
}

static bool sweep_tables(struct sweep *sweep, bool of_history, struct error *error)
{
    const char *events = personal_table_ties(sweep->db->request->personal)->event_stream, *table;
    json_t *owner;

    json_object_foreach (sweep->tables, table, owner) {
        const char *stream = json_string_value(owner);

        if (!stream || of_history != text_equal(table, sql_history_name(stream).text) ||
            json_object_get(sweep->passed_over, table) ||
            (sweep->search.stage == STAGE_ROWS && !of_history && text_equal(stream, events)))
            continue;
        if (!sweep_table(sweep, stream, table, error) && !pass_over(sweep, stream, table, error))
            return false;
    }
    return true;
}

static void assign_table(struct sweep *sweep, const char *table, const char *stream)
{
    if (json_object_get(sweep->tables, table))
        json_object_set_new(sweep->tables, table, json_string(stream));
}

/* A replaced table holds personal data too, as does an engine's that no pipeline has taken over. */
static void assign_by_name(struct sweep *sweep, const char *table)
{
    AUTO_FREE char *stream = engine_stream_of(table, sql_table_schema(sweep->db, table));

    if (personal_table_ties(sweep->db->request->personal)->is_stream(stream))
        assign_table(sweep, table, stream);
}

/*
 * Reads the tables afresh, since a writer may have made one before it was waited for. Nothing
 * records the streams that 0.1.0 had stopped writing, so their tables are known by name.
 */
static bool read_tables(struct sweep *sweep, struct error *error)
{
    struct sql_destination *db = sweep->db;
    const char *table;
    json_t *unused;

    if (!replace(&sweep->tables, sql_list_tables(db, "", error)))
        return false;
    buffer_truncate(&sweep->keys, 0);
    json_object_foreach (sweep->tables, table, unused) {
        bool is_stream = personal_table_ties(db->request->personal)->is_stream(table);

        json_object_set_new(sweep->tables, table, is_stream ? json_string(table) : json_null());
        sql_list_add(&sweep->keys, NULL, table, 0, NULL);
    }
    if (sweep->keys.size && !layout_reload_all(db, &sweep->keys, error))
        return false;
    json_object_foreach (sweep->tables, table, unused)
        assign_by_name(sweep, table);

    /* A long name is shortened in `_tables`, so the whole one comes last. */
    AUTO_JSON json_t *streams = sql_query(db, NULL, error,
                                          "SELECT coalesce(stream, name), 1 FROM {schema}_tables "
                                          "UNION SELECT stream, 2 FROM {schema}_copies ORDER BY 2",
                                          NULL);

    for (size_t i = 0; i < json_array_size(streams); i++) {
        const char *stream = sql_cell(json_array_get(streams, i), 0);

        if (!is_replaced_name(stream) || !json_is_string(json_object_get(sweep->tables, stream)))
            assign_table(sweep, sql_table_name(db, stream).text, stream);
        if (history_table_exists(db, stream))
            assign_table(sweep, sql_history_name(stream).text, stream);
    }
    return streams;
}

/* Reads a page of the ids at the earliest stage that has any. */
static bool read_pending(struct sweep *sweep, struct error *error)
{
    replace(&sweep->ids,
            sql_query(sweep->db, NULL, error,
                      "SELECT account_id, id, erased_at, stage, pass FROM {schema}_erased "
                      "WHERE " PENDING " AND stage = (SELECT min(stage) FROM {schema}_erased "
                      "WHERE " PENDING ") LIMIT CAST($1 AS bigint)",
                      sql_digits(IDS_PAGE).text, NULL));
    sweep->search = (struct erasure_search){
        sweep->ids, (enum erasure_stage)sql_number(json_array_get(sweep->ids, 0), 3)};
    return sweep->ids;
}

/* An id that a later pass has meanwhile put back stays where that put it. */
static bool advance_ids(struct sweep *sweep, struct error *error)
{
    const json_t *row;
    size_t i;

    buffer_truncate(&sweep->keys, 0);
    json_array_foreach (sweep->ids, i, row)
        sql_list_add(&sweep->keys, sql_cell(row, 0), sql_cell(row, 1), sql_number(row, 4), NULL);

    AUTO_JSON json_t *rows =
        sql_query(sweep->db, NULL, error,
                  "UPDATE {schema}_erased AS e SET stage = CAST($2 AS integer) FROM {list} "
                  "WHERE e.account_id = k.account_id AND e.id = k.id AND e.pass = k.stamp "
                  "AND e.stage IS NOT NULL",
                  sweep->keys.data,
                  sweep->search.stage == STAGE_ROWS ? sql_digits(STAGE_COPIES).text : NULL, NULL);

    return rows;
}

/*
 * A writer copies the row that it replaces into history and the feed, so those come last, once no
 * commit under way can have read a row with the data.
 */
static bool sweep_round(struct sweep *sweep, struct error *error)
{
    return wait_for_writers(sweep, error) && transact(sweep, false, read_tables, error) &&
           sweep_tables(sweep, false, error) &&
           (sweep->search.stage == STAGE_ROWS ||
            (wait_for_writers(sweep, error) && sweep_owed(sweep, error) &&
             sweep_tables(sweep, true, error) && sweep_table(sweep, NULL, NULL, error))) &&
           transact(sweep, true, advance_ids, error);
}

bool sweep_pending(struct sweep *sweep, struct error *error)
{
    while (transact(sweep, false, read_pending, error)) {
        if (!json_array_size(sweep->ids))
            return true;
        if (!sweep_round(sweep, error))
            break;
    }
    return false;
}
