#include "api/openapi.h"

#include "api/routes.h"
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "config.h"
#include "connectors/registry.h"
#include "engine/pipeline.h"
#include "engine/resolve.h"

#include <ctype.h>
#include <string.h>

EMBED(schemas_json, "daemon/api/schemas.json");

static const char *const scoping_names[] = {
    [SCOPING_REFUSED] = "refused",   [SCOPING_PIPELINE] = "pipeline",
    [SCOPING_JOB] = "job",           [SCOPING_CREDENTIAL] = "credential",
    [SCOPING_BODY] = "body",         [SCOPING_FILTERED] = "filtered",
    [SCOPING_NEEDLESS] = "needless",
};

static json_t *reference(const char *name)
{
    return json_pack("{so}", "$ref", json_sprintf("#/components/schemas/%s", name));
}

static json_t *content(const char *media_type, const char *schema)
{
    return json_pack("{s{so}}", media_type, "schema", reference(schema));
}

static json_t *choices_of(const struct parameter *parameter)
{
    AUTO_FREE char *copy = xstrdup(parameter->choices);
    json_t *choices = copy ? json_array() : NULL;

    for (char *rest = copy; rest;)
        json_array_append_new(choices, json_string(text_trim(strsep(&rest, ","))));
    return choices;
}

static json_t *schema_of_parameter(const struct parameter *parameter)
{
    switch (parameter->type) {
    case PARAMETER_LIST:
        return json_pack("{ss s{ss} sI}", "type", "array", "items", "type", "string", "maxItems",
                         (json_int_t)parameter->highest);
    case PARAMETER_INTEGER:
        return json_pack("{ss sI sI}", "type", "integer", "minimum", (json_int_t)parameter->lowest,
                         "maximum", (json_int_t)parameter->highest);
    case PARAMETER_SECONDS:
        return json_pack("{ss}", "type", "number");
    case PARAMETER_FLAG:
        return json_pack("{ss}", "type", "boolean");
    default:
        return json_pack("{ss so*}", "type", "string", "enum", choices_of(parameter));
    }
}

static json_t *describe_parameters(const struct route *route)
{
    json_t *list = json_array();

    if (strstr(route->path, "{id}"))
        json_array_append_new(list, json_pack("{ss ss sb s{ss}}", "name", "id", "in", "path",
                                              "required", true, "schema", "type", "string"));
    for (const struct parameter *each = route->parameters; each && each->name; each++) {
        json_t *schema = schema_of_parameter(each);

        if (each->otherwise)
            json_object_set_new(schema, "default",
                                json_loads(each->otherwise, JSON_DECODE_ANY, NULL));
        json_array_append_new(list, json_pack("{ss ss ss so}", "name", each->name, "in", "query",
                                              "description", each->summary, "schema", schema));
    }
    return list;
}

static void add_response(json_t *responses, int status, const char *media_type, const char *schema)
{
    AUTO_FREE char *key = xasprintf("%d", status);

    json_object_set_new(
        responses, key,
        json_pack("{ss so}", "description", schema, "content", content(media_type, schema)));
}

static json_t *describe_responses(const struct route *route)
{
    const char *media_type = route->media_type ? route->media_type : MEDIA_JSON;
    json_t *responses = json_pack("{s{ss so}}", "default", "description", "A refusal or a failure",
                                  "content", content(MEDIA_JSON, "Failure"));

    add_response(responses, route->status ? route->status : HTTP_OK, media_type, route->answer);
    if (text_equal(route->method, "PUT"))
        add_response(responses, 201, media_type, route->answer);
    if (route->may_defer)
        add_response(responses, 202, MEDIA_JSON, "Job");
    return responses;
}

static void add_route(json_t *paths, const struct route *route)
{
    AUTO_FREE char *method = xstrdup(route->method);
    json_t *operation =
        json_pack("{ss ss so so}", "summary", route->summary, "x-role", role_names[route->role],
                  "parameters", describe_parameters(route), "responses", describe_responses(route));

    if (route->role == ROLE_ANYONE)
        json_object_set_new(operation, "security", json_array());
    else
        json_object_set_new(operation, "x-scope", json_string(scoping_names[route->scoping]));
    if (route->admits_refresh)
        json_object_set_new(operation, "x-also-role", json_string(role_names[ROLE_REFRESH]));
    if (route->body)
        json_object_set_new(
            operation, "requestBody",
            json_pack("{sb so}", "required", true, "content", content(MEDIA_JSON, route->body)));
    for (char *at = method; *at; at++)
        *at = (char)tolower(*at);
    json_object_set_new(json_child(paths, route->path), method, operation);
}

/* In the API any key may come from a credential, and a secret may be shown or sent redacted. */
static void add_connector(json_t *schemas, const char *holder, const struct connector *connector)
{
    json_t *config = connector_config_schema(connector), *property;
    json_t *properties = json_child(config, "properties");
    const char *key;
    void *next;

    json_object_del(config, "required");
    json_object_foreach_safe (properties, next, key, property) {
        if (json_object_get(property, "x-secret"))
            json_object_del(property, "pattern");
        if (json_object_get(property, "x-refused"))
            json_object_del(properties, key);
    }
    json_object_set_new(properties, "credential_id", json_pack("{ss}", "type", "string"));
    json_object_set_new(schemas, connector->type, config);

    const char *const holders[] = {holder, "CredentialInput", "Credential"};

    for (size_t i = 0; i < COUNT_OF(holders); i++)
        json_object_set_new(json_child(json_object_get(schemas, holders[i]), "properties"),
                            connector->type, reference(connector->type));
}

json_t *openapi_schemas(void)
{
    return json_loads(schemas_json, 0, NULL);
}

static void handle_openapi(struct call *call)
{
    json_t *schemas = openapi_schemas(), *paths = json_object();
    AUTO_JSON json_t *pipeline = pipeline_schema();

    /* schemas.json refers to these two, which the engine defines. */
    json_object_set(schemas, "Schedules", json_at(pipeline, "properties.schedules"));
    json_object_set(schemas, "Streams", json_at(pipeline, "properties.streams"));
    for (const struct route *const *table = call->server->routes; *table; table++)
        for (const struct route *route = *table; route->path; route++)
            if (!route->for_browsers)
                add_route(paths, route);
    for (size_t i = 0; builtin_registry.sources[i]; i++)
        add_connector(schemas, "Source", &builtin_registry.sources[i]->connector);
    for (size_t i = 0; builtin_registry.destinations[i]; i++)
        add_connector(schemas, "Destination", &builtin_registry.destinations[i]->connector);

    AUTO_JSON json_t *document = json_pack(
        "{ss s{ss ss} s[{s[]}] so s{so s{s{ss ss}}}}", "openapi", "3.1.0", "info", "title", "syncd",
        "version", PACKAGE_VERSION, "security", "token", "paths", paths, "components", "schemas",
        schemas, "securitySchemes", "token", "type", "http", "scheme", "bearer");

    call_answer(call, HTTP_OK, document);
}

const struct route openapi_routes[] = {
    {"GET", "/openapi.json", "Get the OpenAPI description", handle_openapi, .role = ROLE_READ,
     .answer = "OpenAPI", .scoping = SCOPING_NEEDLESS},
    {0},
};
