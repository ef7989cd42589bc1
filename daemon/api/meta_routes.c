/* The connectors that a pipeline may name, and their configs. */
#include "api/routes.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/program_lookup.h"
#include "engine/resolve.h"

enum { LONGEST_SPEC_RUN = 20 }; /* seconds */

/* A worker asks programs for their specs. A program that gives none keeps its stand-in's. */
struct spec_run {
    struct call *call;
    json_t *schemas; /* by type */
};

static enum side side_of(const struct call *call)
{
    return text_starts_with(call->route->path, "/meta/sources") ? SIDE_SOURCE : SIDE_DESTINATION;
}

static void answer(struct call *call, json_t *schemas)
{
    const char *wanted = call->id, *type;
    AUTO_JSON json_t *body =
        wanted ? json_pack("{sO}", "config_schema", json_object_get(schemas, wanted))
               : json_pack("{s[]}", "items");
    json_t *schema;

    json_object_foreach (schemas, type, schema)
        json_array_append_new(json_object_get(body, "items"),
                              json_pack("{ss sO}", "type", type, "config_schema", schema));
    call_answer(call, HTTP_OK, body);
}

static void on_message(void *context, const char *type, json_t *payload)
{
    struct spec_run *spec_run = context;

    if (text_equal(type, "spec"))
        json_object_set(spec_run->schemas, json_text(payload, "type"),
                        json_object_get(payload, "config"));
}

static void on_run_ended(void *context, json_t *eof)
{
    struct spec_run *spec_run = context;

    (void)eof;
    answer(spec_run->call, spec_run->schemas);
    json_decref(spec_run->schemas);
    free(spec_run);
}

/* Describes the keys of `types`. A GET must download nothing, so programs from npm are not asked.
 */
static void describe(struct call *call, json_t *types)
{
    AUTO_JSON json_t *schemas = json_object();
    AUTO_JSON json_t *programs = json_array();
    struct run_request request = {
        .operation = OPERATION_SPEC,
        .only = side_of(call) == SIDE_SOURCE ? RUN_SOURCE_ONLY : RUN_DESTINATION_ONLY,
        .types = programs,
    };
    json_t *unused;
    struct error error;
    const char *type;

    json_object_foreach (types, type, unused) {
        const struct connector *connector = resolve_connector(side_of(call), type, &error);

        if (!connector) {
            error.kind = ERROR_NOT_FOUND;
            call_fail(call, &error);
            return;
        }
        json_object_set_new(schemas, type, connector_config_schema(connector));
        if (connector_is_placeholder(connector) && !program_lookup_is_download(side_of(call), type))
            json_array_append_new(programs, json_string(type));
    }
    if (!json_array_size(programs)) {
        answer(call, schemas);
        return;
    }
    struct spec_run *spec_run = xmalloc(sizeof *spec_run);

    *spec_run = (struct spec_run){call, json_incref(schemas)};
    task_start(pool_of(call), &request, LONGEST_SPEC_RUN,
               &(struct task_observer){on_message, on_run_ended, spec_run});
}

static void handle_connector_list(struct call *call)
{
    AUTO_JSON json_t *types = resolve_types(side_of(call));

    describe(call, types);
}

static void handle_connector(struct call *call)
{
    AUTO_JSON json_t *types = json_object();

    json_object_set_nocheck(types, call->id, json_true());
    describe(call, types);
}

const struct route meta_routes[] = {
    {"GET", "/meta/sources", "List source types", handle_connector_list, .role = ROLE_READ,
     .answer = "ConnectorList", .scoping = SCOPING_NEEDLESS},
    {"GET", "/meta/sources/{id}", "Get a source's config schema", handle_connector,
     .role = ROLE_READ, .answer = "Connector", .scoping = SCOPING_NEEDLESS},
    {"GET", "/meta/destinations", "List destination types", handle_connector_list,
     .role = ROLE_READ, .answer = "ConnectorList", .scoping = SCOPING_NEEDLESS},
    {"GET", "/meta/destinations/{id}", "Get a destination's config schema", handle_connector,
     .role = ROLE_READ, .answer = "Connector", .scoping = SCOPING_NEEDLESS},
    {0},
};
