/* Making a `struct sql_destination`, connecting it and closing it. */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"

#include <math.h>
#include <unistd.h>

enum {
    DEFAULT_RETENTION = 7 * DAY,
    LOCK_SECONDS = 5,
    LANE_SECONDS = 15, /* a run that gets no connection by then is next run with its own */
};

/* Seconds between two tries for a lock. */
static const double SHORTEST_PAUSE = 0.01, LONGEST_PAUSE = 0.5;

void sql_use_schema(struct sql_destination *db, const char *name)
{
    struct buffer schema = {0};

    if (name) {
        sql_add_quoted(&schema, '"', name);
        buffer_add_char(&schema, '.');
    }
    free(db->schema);
    db->schema = buffer_take(&schema);
    db->schema_name = name;
}

struct sql_destination *sql_new(const struct destination_request *request)
{
    const struct dialect *dialect = ((const struct destination *)request->self)->dialect;
    const char *lane_waits = request->lane ? dialect->lane_waits : NULL;
    struct sql_destination *db = xcalloc(1, dialect->handle_size);

    *db = (struct sql_destination){
        .dialect = dialect, .request = request, .pipeline_id = xstrdup(request->owner.pipeline_id)};
    db->brief_waits = lane_waits ?: dialect->brief_waits;
    db->usual_waits = lane_waits ?: dialect->usual_waits;
    db->table_names = json_copy(request->table_names) ?: json_object();
    db->locked = json_object();
    db->lost = json_object();
    db->emptied = json_object();
    db->filled = json_object();
    db->owed = json_array();
    db->has_feed = json_is_true(json_object_get(request->config, "changes"));
    db->retention = json_int_or(request->config, "changes_retention", DEFAULT_RETENTION);
    db->pruned = json_object();
    db->drafted = json_object();
    db->gaps = json_object();
    db->feed_starts = json_object();
    sql_use_schema(db, NULL);
    dialect->configure(db, request->config);
    return db;
}

void sql_release(struct sql_destination *db)
{
    free(db->schema);
    free(db->pipeline_id);
    free(db->destination_id);
    json_decref(db->table_schemas);
    json_decref(db->table_names);
    json_decref(db->owed);
    json_decref(db->locked);
    json_decref(db->lost);
    json_decref(db->emptied);
    json_decref(db->filled);
    json_decref(db->checkpoint_rows);
    free(db->history_passes);
    json_decref(db->pruned);
    json_decref(db->drafted);
    buffer_free(&db->last_statements);
    json_decref(db->gaps);
    json_decref(db->feed_starts);
    free(db->scrubs);
    free(db->fills);
    catalog_free(db->left_streams);
    free(db);
}

void sql_close(void *handle)
{
    struct sql_destination *db = handle;

    if (!db)
        return;
    if (db->dialect->leave_beside)
        db->dialect->leave_beside(db);
    db->dialect->disconnect(db);
    if (db->has_borrowed)
        lanes_give_back(db->request->lane, (struct kept_connection){0});
    sql_release(db);
}

static bool take_connection(struct sql_destination *db, enum connection_purpose purpose,
                            struct error *error)
{
    void *kept = NULL;

    if (db->request->lane) {
        AUTO_FREE char *address = db->dialect->address(db);

        db->has_borrowed = lanes_borrow(db->request->lane, address, LANE_SECONDS, &kept, error);
        if (!db->has_borrowed)
            return false;
    }
    if (kept)
        db->dialect->attach(db, kept);
    return db->dialect->connect(db, purpose, error);
}

bool sql_borrow(void *handle, struct error *error)
{
    struct sql_destination *db = handle;

    return !db->request->lane || db->has_borrowed || take_connection(db, CONNECT_AGAIN, error);
}

void sql_give_back(void *handle)
{
    struct sql_destination *db = handle;

    if (!db->has_borrowed)
        return;

    struct kept_connection kept = db->dialect->detach(db);

    db->dialect->disconnect(db);
    db->has_borrowed = false;
    kept.address = db->dialect->address(db);
    lanes_give_back(db->request->lane, kept);
}

static bool may_wait_for_lock(const struct sql_destination *db, double since,
                              const struct error *error)
{
    return db->has_borrowed && db->dialect->lane_waits && is_table_lock(error) &&
           (since == 0 || clock_monotonic() - since < LOCK_SECONDS);
}

/* The pauses double, so that many runs behind one lock take little of the lanes' time. */
static void step_aside(struct sql_destination *db, double *since)
{
    double now = clock_monotonic();

    if (*since == 0)
        *since = now;
    sql_give_back(db);
    usleep((useconds_t)(fmin(fmax(now - *since, SHORTEST_PAUSE), LONGEST_PAUSE) * 1e6));
}

bool sql_wait_for_lock(struct sql_destination *db, double *since, struct error *error)
{
    if (!may_wait_for_lock(db, *since, error))
        return false;
    step_aside(db, since);
    return sql_borrow(db, error);
}

static bool evict_and(struct sql_destination *db, sql_step *step, struct error *error)
{
    return is_table_lock(error) && db->dialect->evict_frozen_runner &&
           db->dialect->evict_frozen_runner(db) && step(db, error);
}

struct sql_destination *sql_connect(const struct destination_request *request,
                                    enum connection_purpose purpose, sql_step *step,
                                    struct error *error)
{
    /* Each try has a new handle, since a step leaves in it what it has rolled back. */
    for (double since = 0;;) {
        struct sql_destination *db = sql_new(request);
        bool is_connected = take_connection(db, purpose, error);

        if (is_connected && (!step || step(db, error)))
            return db;

        bool tries_again = may_wait_for_lock(db, since, error);

        if (tries_again)
            step_aside(db, &since);
        else if (is_connected && evict_and(db, step, error))
            return db;
        sql_close(db);
        if (!tries_again)
            return NULL;
    }
}

bool sql_is_absent(const struct destination_request *request)
{
    struct sql_destination *db = sql_new(request);
    bool absent = db->dialect->is_absent && db->dialect->is_absent(db);

    sql_release(db);
    return absent;
}

bool sql_with_connection(const struct destination_request *request, sql_step *step,
                         struct error *error)
{
    if (sql_is_absent(request))
        return true;

    struct sql_destination *db = sql_connect(request, CONNECT_IF_EXISTS, step, error);
    bool done = db;

    sql_close(db);
    return done;
}
