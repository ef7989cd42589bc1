/* The connectors that a pipeline may name, and their configs. */
#include "api/routes.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/lookup.h"
#include "engine/resolve.h"

enum { LONGEST_ASKING = 20 };

/* A program's spec takes a worker. One that gives none is shown with its stand-in's. */
struct asking {
    struct call *call;
    json_t *schemas; /* by type */
};

static enum side side_of(const struct call *call)
{
    return text_starts_with(call->route->path, "/meta/sources") ? SIDE_SOURCE : SIDE_DESTINATION;
}

static void answer(struct call *call, json_t *schemas)
{
    const char *wanted = json_text(call->arguments, "id"), *type;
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
    struct asking *asking = context;

    if (text_equal(type, "spec"))
        json_object_set(asking->schemas, json_text(payload, "type"),
                        json_object_get(payload, "config"));
}

static void on_asked(void *context, json_t *eof)
{
    struct asking *asking = context;

    (void)eof;
    answer(asking->call, asking->schemas);
    json_decref(asking->schemas);
    free(asking);
}

/* The keys of `types` count. A look never downloads one, so those from npm are not asked. */
static void describe(struct call *call, json_t *types)
{
    AUTO_JSON json_t *schemas = json_object();
    AUTO_JSON json_t *request =
        json_pack("{ss ss s[]}", "operation", "spec", "only", side_name(side_of(call)), "types");
    json_t *programs = json_object_get(request, "types"), *unused;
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
        if (connector_is_stand_in(connector) && !lookup_is_download(side_of(call), type))
            json_array_append_new(programs, json_string(type));
    }
    if (!json_array_size(programs)) {
        answer(call, schemas);
        return;
    }
    struct asking *asking = xmalloc(sizeof *asking);

    *asking = (struct asking){call, json_incref(schemas)};
    task_start(scheduler_pool(call->api->scheduler), request, LONGEST_ASKING,
               &(struct task_observer){on_message, on_asked, asking});
}

static void handle_connector_list(struct call *call)
{
    AUTO_JSON json_t *types = resolve_types(side_of(call));

    describe(call, types);
}

static void handle_connector(struct call *call)
{
    AUTO_JSON json_t *types = json_object();

    json_object_set_nocheck(types, json_text(call->arguments, "id"), json_true());
    describe(call, types);
}

const struct route meta_routes[] = {
    {"GET", "/meta/sources", "List the types of source", handle_connector_list, .role = ROLE_READ,
     .answer = "ConnectorList"},
    {"GET", "/meta/sources/{id}", "Get a type of source", handle_connector, .role = ROLE_READ,
     .answer = "Connector"},
    {"GET", "/meta/destinations", "List the types of destination", handle_connector_list,
     .role = ROLE_READ, .answer = "ConnectorList"},
    {"GET", "/meta/destinations/{id}", "Get a type of destination", handle_connector,
     .role = ROLE_READ, .answer = "Connector"},
    {0},
};
