/* Making a `struct sql_destination`, connecting it and closing it. */
#include "sql/private.h"

#include "common/text.h"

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
    struct sql_destination *db = xcalloc(1, dialect->handle_size);

    *db = (struct sql_destination){
        .dialect = dialect, .request = request, .pipeline_id = xstrdup(request->owner.pipeline_id)};
    db->locked = json_object();
    db->lost = json_object();
    db->emptied = json_object();
    db->owed = json_array();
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
    json_decref(db->owed);
    json_decref(db->locked);
    json_decref(db->lost);
    json_decref(db->emptied);
    json_decref(db->checkpoint_rows);
    free(db->scrubs);
    free(db);
}

void sql_close(void *handle)
{
    struct sql_destination *db = handle;

    if (!db)
        return;
    db->dialect->disconnect(db);
    if (db->has_borrowed)
        lanes_give_back(db->request->lane, (struct kept_connection){0});
    sql_release(db);
}

static bool take_connection(struct sql_destination *db, enum connection_purpose purpose,
                            struct error *error)
{
    /* Longer than a wait for a locked table. A run that fails is next run with its own connection.
     */
    enum { LANE_SECONDS = 15 };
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

static bool connect_and(struct sql_destination *db, enum connection_purpose purpose, sql_step *step,
                        struct error *error)
{
    const struct dialect *dialect = db->dialect;

    if (!take_connection(db, purpose, error))
        return false;
    if (!step || step(db, error))
        return true;
    return text_equal(error->code, "lock_timeout") && dialect->evict_frozen_runner &&
           dialect->evict_frozen_runner(db) && step(db, error);
}

struct sql_destination *sql_connect(const struct destination_request *request,
                                    enum connection_purpose purpose, sql_step *step,
                                    struct error *error)
{
    struct sql_destination *db = sql_new(request);

    if (connect_and(db, purpose, step, error))
        return db;
    sql_close(db);
    return NULL;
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
