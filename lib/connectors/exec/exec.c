#include "connectors/exec/exec.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/exec/exchange.h"
#include "connectors/exec/mask.h"

static bool check(const struct connector *self, const json_t *config, const struct sink *sink,
                  struct error *error)
{
    AUTO_JSON json_t *status = exchange_ask(program_of(self), "check", "connection_status", error);

    (void)config;
    (void)sink;
    return status;
}

struct connector *exec_load(const struct program_request *request, struct error *error)
{
    struct program *program = xcalloc(1, sizeof *program);

    if (request->side == SIDE_SOURCE)
        program->source = program_source;
    else
        program->destination = program_destination;
    program->connector =
        (struct connector){.type = request->type, .check = check, .is_program = true};
    program->run = *request;
    program->run.command = json_incref(request->command);
    program->mask = json_object();
    program->spec = exchange_ask(program, "spec", "spec", error);
    if (!program->spec) {
        exec_unload(&program->connector);
        return NULL;
    }
    program->connector.spec = program->spec_text = json_compact(program->spec);
    program->config = json_deep_copy(request->config);
    mask_add(program->mask, json_object_get(program->spec, "config"), program->config);
    if (!wire_has_addition(program->spec, ADDITION_STALE_ROWS) && request->side == SIDE_DESTINATION)
        program->destination.stale_rows = NULL;
    return &program->connector;
}

void exec_unload(struct connector *connector)
{
    struct program *program = program_of(connector);

    json_decref(program->run.command);
    json_decref(program->spec);
    json_decref(program->mask);
    json_decref(program->config);
    free(program->spec_text);
    free(program);
}

/* A destination may insist on a stream's time field, and every record has `_updated_at`. */
static void name_time_fields(json_t *configured)
{
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(configured, "streams"), i, entry) {
        json_t *stream = json_object_get(entry, "stream");

        if (!json_text(stream, "newer_than_field"))
            json_object_set_new(stream, "newer_than_field", json_string("_updated_at"));
    }
}

json_t *program_catalog(const struct program *program, const struct catalog *catalog)
{
    json_t *configured = json_deep_copy(catalog->configured), *agreed = wire_additions();
    bool named = catalog->count && catalog->streams[0].named;

    for (size_t i = json_array_size(agreed); i-- > 0;) {
        const char *addition = json_string_value(json_array_get(agreed, i));

        if (!wire_has_addition(program->spec, addition) ||
            (named && text_equal(addition, ADDITION_DEFAULT_SELECTION)))
            json_array_remove(agreed, i);
    }
    if (json_array_size(agreed))
        json_object_set(configured, "additions", agreed);
    json_decref(agreed);
    if (program->run.side == SIDE_DESTINATION)
        name_time_fields(configured);
    return configured;
}
