/*
 * The indexes that users look rows up by. What is missing follows from the tables as they are, so a
 * build that was cut short needs no record. A small table gets them in one short transaction. For a
 * large one, Postgres builds each concurrently, on a second connection, while the run goes on.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <math.h>

/* `created`, and the references that lead from an object to those that belong to it. */
static const char *const indexed_fields[] = {
    "customer",
    "created",
    "subscription",
    "invoice",
    "charge",
    "payment_intent",
    "product",
    "price",
    "payout",
    "source",
    "balance_transaction",
};

/* Seconds until the next step. */
static const double SHORTEST_PAUSE = 0.005, LONGEST_PAUSE = 0.5, LATER = MINUTE;
/* For so long a run waits on a lock, or on a build that waits for somebody's transaction. */
static const double STALL_SECONDS = 3;

enum state_column { STATE_IS_LARGE, STATE_ACTIVITY };

/* Quoted. The caller frees it. */
static char *index_name(const char *stream, const char *purpose)
{
    AUTO_FREE char *name = xasprintf("_%s_by_%s", stream, purpose);
    struct buffer quoted = {0};

    sql_add_name(&quoted, name);
    return buffer_take(&quoted);
}

void index_add_statements(const struct sql_destination *db, const char *stream, const char *purpose,
                          const char *columns, struct buffer *sql)
{
    AUTO_FREE char *table = sql_expand(db, stream, "{table}");
    AUTO_FREE char *name = index_name(stream, purpose);

    /* In a live database, a table that was renamed away may still have the index of this name. */
    if (db->table_schemas)
        buffer_printf(sql, "DROP INDEX IF EXISTS %s%s;\n", db->schema, name);
    buffer_printf(sql, "CREATE INDEX %s ON %s (%s);\n", name, table, columns);
}

static bool wants_indexes(const struct sql_destination *db, const json_t *table_schema)
{
    return json_flag_or(db->request->config, "indexes",
                        json_flag_or(table_schema, "is_new", false) &&
                            !json_object_get(table_schema, "is_foreign"));
}

/* The next field, from `*place` on in `indexed_fields`, that lacks an index; or NULL. */
static const char *next_missing(const struct sql_destination *db, const struct stream *stream,
                                size_t *place)
{
    const json_t *table_schema = sql_table_schema(db, stream->name);

    while (*place < COUNT_OF(indexed_fields)) {
        const char *name = indexed_fields[(*place)++];

        if (!table_has_column(table_schema, name) ||
            json_object_get(json_object_get(table_schema, "indexed"), name))
            continue;
        for (size_t i = 0; i < stream->column_count; i++)
            if (text_equal(stream->columns[i].name, name) && stream->columns[i].type != COLUMN_JSON)
                return name;
    }
    return NULL;
}

static const char *first_missing(const struct sql_destination *db, const struct stream *stream)
{
    return next_missing(db, stream, &(size_t){0});
}

static bool build_in_transaction(struct sql_destination *db, const struct stream *stream,
                                 bool only_one, struct error *error)
{
    AUTO_BUFFER struct buffer sql = {0};
    size_t place = 0;

    for (const char *field; !(only_one && sql.size) && (field = next_missing(db, stream, &place));)
        index_add_statements(db, stream->name, field, field, &sql);
    return sql_execute(db, buffer_text(&sql), error);
}

/* A build that was cut short leaves an invalid index, which has to go first. */
static bool start_beside(struct sql_destination *db, const struct stream *stream, const char *field,
                         struct error *error)
{
    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");
    AUTO_FREE char *name = index_name(stream->name, field);
    AUTO_FREE char *qualified = xasprintf("%s%s", db->schema, name);
    AUTO_JSON json_t *taken =
        sql_query(db, NULL, error, "SELECT 1 WHERE to_regclass($1) IS NOT NULL", qualified, NULL);
    AUTO_FREE char *statement =
        json_array_size(taken) ? xasprintf("DROP INDEX CONCURRENTLY IF EXISTS %s", qualified)
                               : xasprintf("CREATE INDEX CONCURRENTLY IF NOT EXISTS %s ON %s (%s)",
                                           name, table, field);

    db->indexing.started_at = db->indexing.looked_at = clock_monotonic();
    return db->indexing.is_beside = taken && db->dialect->start_beside(db, statement, error);
}

enum activity { ACTIVITY_NONE, ACTIVITY_BUILDING, ACTIVITY_WAITING, ACTIVITY_ELSEWHERE };

/*
 * A build outlasts its run, and `--connections` does not count it. So a daemon, which may have
 * thousands of pipelines, starts none while another is under way in the database.
 */
static bool start_in_turn(struct sql_destination *db, const struct stream *stream,
                          const char *field, enum activity *activity, struct error *error)
{
    AUTO_JSON json_t *others = db->request->owner.store_id
                                   ? sql_query(db, NULL, error, db->dialect->other_builds, NULL)
                                   : json_array();

    if (!json_array_size(others))
        return others && start_beside(db, stream, field, error);
    *activity = ACTIVITY_ELSEWHERE;
    return true;
}

/* Looks at the table, and does the next thing unless some session is at work on its indexes. */
static bool step(struct sql_destination *db, const struct stream *stream, enum activity *activity,
                 struct error *error)
{
    AUTO_FREE char *table = sql_expand(db, stream->name, "{table}");
    AUTO_JSON json_t *rows =
        sql_execute(db, db->dialect->brief_waits ?: "", error)
            ? sql_query(db, stream->name, error, db->dialect->index_state, table, NULL)
            : NULL;
    const json_t *state = json_array_get(rows, 0);
    bool is_large = sql_cell(state, STATE_IS_LARGE);

    *activity = text_equal(sql_cell(state, STATE_ACTIVITY), "waiting")      ? ACTIVITY_WAITING
                : sql_cell(state, STATE_ACTIVITY) || db->indexing.is_beside ? ACTIVITY_BUILDING
                                                                            : ACTIVITY_NONE;
    if (!rows || *activity != ACTIVITY_NONE)
        return rows;
    if (!layout_reload(db, stream->name, error))
        return false;

    const char *field = first_missing(db, stream);

    if (field && is_large && db->dialect->start_beside)
        return start_in_turn(db, stream, field, activity, error);
    if (!is_large)
        db->indexing.stream++;
    return build_in_transaction(db, stream, is_large, error);
}

static void leave_beside(struct sql_destination *db)
{
    if (db->dialect->leave_beside)
        db->dialect->leave_beside(db);
    db->indexing.is_beside = false;
}

/* A build that fails may have taken long, so no pipeline repeats it unasked for an hour. */
static double give_up(struct sql_destination *db, const struct stream *stream,
                      const struct error *cause)
{
    struct error ignored;

    sink_log(db->request->sink, LOG_WARN, "cannot index the table of stream \"%s\" now: %s",
             stream->name, cause->message);
    leave_beside(db);
    db->indexing = (struct indexing){.stream = stream->index + 1};
    if (!sql_borrow(db, &ignored) || !db->dialect->begin(db, true, &ignored)) {
        sql_end_transaction(db, false, &ignored);
        return LATER;
    }

    AUTO_JSON json_t *rows =
        sql_query(db, NULL, &ignored,
                  "INSERT INTO {schema}_tables (name, fields, index_after) "
                  "VALUES ($1, '{}', CAST($2 AS bigint)) "
                  "ON CONFLICT (name) DO UPDATE SET index_after = excluded.index_after",
                  sql_table_name(db, stream->name).text,
                  sql_digits(clock_wall_ms() / 1000 + HOUR).text, NULL);

    sql_end_transaction(db, rows, &ignored);
    return 0;
}

/* A statement that is left goes on in the server, and a later step finds what became of it. */
static double put_off(struct sql_destination *db)
{
    leave_beside(db);
    db->indexing.stalled_since = 0;
    return LATER;
}

static double pause_since(double start)
{
    return fmin(fmax((clock_monotonic() - start) / 10, SHORTEST_PAUSE), LONGEST_PAUSE);
}

static double advance(struct sql_destination *db, const struct stream *stream, bool at_once)
{
    struct indexing *indexing = &db->indexing;
    enum activity activity = ACTIVITY_NONE;
    bool is_done = false;
    struct error error;

    if (indexing->is_beside && !db->dialect->poll_beside(db, &is_done, &error))
        return give_up(db, stream, &error);
    indexing->is_beside = indexing->is_beside && !is_done;
    if (indexing->is_beside && clock_monotonic() - indexing->looked_at < LONGEST_PAUSE)
        return pause_since(indexing->started_at);
    if (!sql_borrow(db, &error))
        return put_off(db);
    indexing->looked_at = clock_monotonic();
    if (!sql_end_transaction(
            db, db->dialect->begin(db, true, &error) && step(db, stream, &activity, &error),
            &error)) {
        if (!is_table_lock(&error))
            return give_up(db, stream, &error);
        indexing->stream = stream->index;
        activity = ACTIVITY_WAITING;
    }
    if (activity == ACTIVITY_ELSEWHERE)
        return put_off(db);
    if (activity != ACTIVITY_WAITING)
        indexing->stalled_since = 0;
    else if (indexing->stalled_since == 0)
        indexing->stalled_since = clock_monotonic();
    else if (clock_monotonic() - indexing->stalled_since > STALL_SECONDS)
        return put_off(db);
    if (activity == ACTIVITY_NONE)
        return indexing->stream == stream->index ? SHORTEST_PAUSE : 0;
    /* Many scheduled runs may share the table, and none should wait for another's work. */
    return indexing->is_beside ? SHORTEST_PAUSE : at_once ? LONGEST_PAUSE / 2 : put_off(db);
}

double sql_build_indexes(void *handle, bool at_once)
{
    struct sql_destination *db = handle;
    const struct catalog *catalog = db->request->catalog;

    for (; db->indexing.stream < catalog->count; db->indexing.stream++) {
        const struct stream *stream = &catalog->streams[db->indexing.stream];
        const json_t *table_schema = sql_table_schema(db, stream->name);
        bool is_due =
            at_once || json_int_or(table_schema, "index_after", 0) <= clock_wall_ms() / 1000;

        if (db->indexing.is_beside ||
            (is_due && wants_indexes(db, table_schema) && first_missing(db, stream)))
            return advance(db, stream, at_once);
    }
    leave_beside(db);
    return INFINITY;
}
