/* A handle, from its making to its end. */
#include "sql/private.h"

#include "common/text.h"

void tables_use_schema(struct tables *tables, const char *name)
{
    struct buffer schema = {0};

    if (name) {
        sql_add_quoted(&schema, '"', name);
        buffer_add_char(&schema, '.');
    }
    free(tables->schema);
    tables->schema = buffer_take(&schema);
    tables->schema_name = name;
}

struct tables *tables_new(const struct destination_request *request)
{
    const struct dialect *dialect = ((const struct destination *)request->self)->dialect;
    struct tables *tables = xcalloc(1, dialect->handle_size);

    *tables = (struct tables){
        .dialect = dialect, .request = request, .pipeline_id = xstrdup(request->owner.pipeline_id)};
    tables->locked = json_object();
    tables_use_schema(tables, dialect->schema_name ? dialect->schema_name(request->config) : NULL);
    return tables;
}

void tables_release(struct tables *tables)
{
    free(tables->schema);
    free(tables->pipeline_id);
    free(tables->destination_id);
    json_decref(tables->shape);
    json_decref(tables->owed);
    json_decref(tables->locked);
    scrub_release(tables);
    free(tables);
}

void tables_close(void *handle)
{
    struct tables *tables = handle;

    if (!tables)
        return;
    tables->dialect->disconnect(tables);
    tables_release(tables);
}

static bool connect_and(struct tables *tables, enum connection_purpose purpose, tables_step *step,
                        struct error *error)
{
    const struct dialect *dialect = tables->dialect;

    if (!dialect->connect(tables, purpose, error))
        return false;
    if (!step || step(tables, error))
        return true;
    return text_equal(error->code, "lock_timeout") && dialect->evict_frozen_runner &&
           dialect->evict_frozen_runner(tables) && step(tables, error);
}

struct tables *tables_connect(const struct destination_request *request,
                              enum connection_purpose purpose, tables_step *step,
                              struct error *error)
{
    struct tables *tables = tables_new(request);

    if (connect_and(tables, purpose, step, error))
        return tables;
    tables_close(tables);
    return NULL;
}

bool tables_is_absent(const struct destination_request *request)
{
    struct tables *tables = tables_new(request);
    bool absent = tables->dialect->is_absent && tables->dialect->is_absent(tables);

    tables_release(tables);
    return absent;
}

bool tables_visit(const struct destination_request *request, tables_step *step, struct error *error)
{
    if (tables_is_absent(request))
        return true;

    struct tables *tables = tables_connect(request, CONNECT_TO_VISIT, step, error);
    bool done = tables;

    tables_close(tables);
    return done;
}
