#include "connectors/exec/exec.h"

#include "common/json.h"
#include "connectors/exec/invocation.h"
#include "connectors/exec/mask.h"

static bool check(const struct connector *self, const json_t *config, const struct sink *sink,
                  struct error *error)
{
    AUTO_JSON json_t *status =
        invoke_for_message(program_of(self), "check", "connection_status", error);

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
    program->spec = invoke_for_message(program, "spec", "spec", error);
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
