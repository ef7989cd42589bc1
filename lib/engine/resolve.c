#include "engine/resolve.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/field_paths.h"
#include "engine/filter.h"
#include "engine/program_lookup.h"
#include "engine/schema.h"
#include "engine/views.h"

#include <assert.h>
#include <pthread.h>

static const struct registry *registry;
static _Thread_local const struct registry *thread_registry;

static const char placeholder_spec[] = "{\"config\": {\"type\": \"object\"}}";

/* Placeholders last for ever, like the built-in connectors, so that callers need not free them. */
struct placeholder {
    union {
        struct connector connector;
        struct source source;
        struct destination destination;
    };
    enum side side;
    struct placeholder *next;
};

void resolve_set_registry(const struct registry *connectors)
{
    registry = connectors;
}

void resolve_set_thread_registry(const struct registry *connectors)
{
    thread_registry = connectors;
}

static json_t *refuse_discovery(const struct connector *self, const json_t *config,
                                struct error *error)
{
    (void)config;
    error_invalid(error, "source.type", "\"%s\" is a program, and this needs a built-in source",
                  self->type);
    return NULL;
}

static const struct connector *find_program(enum side side, const char *type)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct placeholder *all;
    AUTO_JSON json_t *command = program_lookup_command(side, type, NULL);

    if (!command)
        return NULL;
    pthread_mutex_lock(&lock);

    struct placeholder *found = all;

    while (found && (found->side != side || !text_equal(found->connector.type, type)))
        found = found->next;
    if (!found) {
        found = xcalloc(1, sizeof *found);
        if (side == SIDE_SOURCE)
            found->source =
                (struct source){.account_key = registry->program_source->account_key,
                                .poll_interval_key = registry->program_source->poll_interval_key,
                                .discover = refuse_discovery,
                                .authenticate = registry->program_signer->authenticate,
                                .signature_header = registry->program_signer->signature_header,
                                .plan_webhooks = registry->program_source->plan_webhooks};
        found->connector = (struct connector){.type = xstrdup(type), .spec = placeholder_spec};
        found->side = side;
        found->next = all;
        all = found;
    }
    pthread_mutex_unlock(&lock);
    return &found->connector;
}

/* A connector is the first member of a source and of a destination. */
static const struct connector *nth_builtin(enum side side, size_t n)
{
    const struct registry *known = thread_registry ?: registry;

    assert(known);
    return side == SIDE_SOURCE ? (const struct connector *)known->sources[n]
                               : (const struct connector *)known->destinations[n];
}

static const struct connector *find_builtin(enum side side, struct nearest *nearest)
{
    const struct connector *connector;

    for (size_t i = 0; (connector = nth_builtin(side, i)); i++) {
        if (text_equal(connector->type, nearest->typed))
            break;
        nearest_offer(nearest, connector->type);
    }
    return connector;
}

const struct connector *resolve_builtin(enum side side, const char *type)
{
    return find_builtin(side, &(struct nearest){.typed = type ? type : ""});
}

static const struct connector *refuse_type(const char *field, const struct nearest *nearest,
                                           struct error *error)
{
    error_invalid(error, field, "unknown type \"%.80s\"", nearest->typed);
    error_suggest(error, nearest_match(nearest));
    error_hint(error, "\"syncd connector\" lists the types");
    return NULL;
}

const struct connector *resolve_connector(enum side side, const char *type, struct error *error)
{
    struct nearest nearest = {.typed = type ? type : ""};
    const struct connector *connector = find_builtin(side, &nearest);

    if (!connector)
        connector = find_program(side, nearest.typed);

    AUTO_JSON json_t *others = connector ? NULL : program_lookup_types(side);
    const char *other;
    json_t *unused;

    json_object_foreach (others, other, unused)
        nearest_offer(&nearest, other);
    return connector ? connector
                     : refuse_type(side == SIDE_SOURCE ? "source.type" : "destination.type",
                                   &nearest, error);
}

const struct connector *resolve_either(const char *type, struct error *error)
{
    struct nearest nearest = {.typed = type ? type : ""};
    const struct connector *connector = find_builtin(SIDE_SOURCE, &nearest);

    if (!connector)
        connector = find_builtin(SIDE_DESTINATION, &nearest);
    for (enum side side = SIDE_SOURCE; !connector && side <= SIDE_DESTINATION; side++)
        connector = find_program(side, nearest.typed);
    return connector ? connector : refuse_type("type", &nearest, error);
}

const struct source *resolve_source(const json_t *pipeline, struct error *error)
{
    const char *type = json_string_value(json_at(pipeline, "source.type"));

    return (const struct source *)resolve_connector(SIDE_SOURCE, type, error);
}

const struct destination *resolve_destination(const json_t *pipeline, struct error *error)
{
    const char *type = json_string_value(json_at(pipeline, "destination.type"));

    return (const struct destination *)resolve_connector(SIDE_DESTINATION, type, error);
}

json_t *resolve_types(enum side side)
{
    const struct connector *connector;
    json_t *types = json_object();

    for (size_t i = 0; (connector = nth_builtin(side, i)); i++)
        json_object_set(types, connector->type, json_false());
    json_object_update_missing_new(types, program_lookup_types(side));
    return types;
}

json_t *connector_config_schema(const struct connector *connector)
{
    AUTO_JSON json_t *spec = json_loads(connector->spec, 0, NULL);

    return json_incref(json_object_get(spec, "config"));
}

json_t *connector_shared_schema(const struct connector *connector)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static json_t *by_spec;

    pthread_mutex_lock(&mutex);
    by_spec = by_spec ? by_spec : json_object();

    json_t *schema = json_object_get(by_spec, connector->spec);

    if (!schema)
        json_object_set_new(by_spec, connector->spec, schema = connector_config_schema(connector));
    pthread_mutex_unlock(&mutex);
    return schema;
}

struct catalog *resolve_catalog(const json_t *pipeline, struct error *error)
{
    return source_catalog(resolve_source(pipeline, error), pipeline, NULL, error);
}

static const struct connector *builtin_of(const json_t *pipeline, enum side side)
{
    return resolve_builtin(side, json_text(json_object_get(pipeline, side_name(side)), "type"));
}

static bool wants_views(const json_t *pipeline)
{
    const struct destination *destination =
        (const struct destination *)builtin_of(pipeline, SIDE_DESTINATION);

    return destination && destination->views_key &&
           json_flag_or(pipeline_config(pipeline, SIDE_DESTINATION), destination->views_key, false);
}

struct catalog *resolve_views(struct catalog *catalog, const json_t *pipeline)
{
    const struct source *source = (const struct source *)builtin_of(pipeline, SIDE_SOURCE);

    if (catalog && source && source->views) {
        catalog->views = source->views;
        catalog->is_limited =
            json_object_get(pipeline_config(pipeline, SIDE_SOURCE), source->views->limit_key);
    }
    return catalog;
}

struct catalog *source_catalog(const struct source *source, const json_t *pipeline,
                               json_t *inherited, struct error *error)
{
    AUTO_JSON json_t *discovered =
        source ? source->discover(&source->connector, pipeline_config(pipeline, SIDE_SOURCE), error)
               : NULL;

    /* Nothing has checked a program's pipeline before its run. */
    if (!discovered || (source->connector.is_program &&
                        !catalog_check(discovered, json_object_get(pipeline, "streams"), NULL,
                                       &(struct known_fields){0}, error)))
        return NULL;

    struct catalog *catalog = catalog_with_implied(discovered, pipeline, inherited, error);

    if (catalog && source->views && wants_views(pipeline)) {
        AUTO_JSON json_t *implied = views_implied_streams(source->views, catalog);

        json_object_update_missing(implied, inherited);
        catalog_free(catalog);
        catalog = catalog_with_implied(discovered, pipeline, implied, error);
    }
    return source_apply_personal_data(source, pipeline, resolve_views(catalog, pipeline));
}

struct catalog *source_apply_personal_data(const struct source *source, const json_t *pipeline,
                                           struct catalog *catalog)
{
    if (!catalog || !source || !source->drops_personal_data ||
        !source->drops_personal_data(pipeline_config(pipeline, SIDE_SOURCE)))
        return catalog;
    for (struct stream *stream = catalog->streams; stream < catalog->streams + catalog->count;
         stream++)
        filter_drop_personal(stream->filter, source->personal_table(), stream->name);
    return catalog;
}

const struct personal_table *resolve_personal_table(void)
{
    const struct source *const *source = registry->sources;

    while (*source && !(*source)->personal_table)
        source++;
    return *source ? (*source)->personal_table() : NULL;
}

bool connector_is_placeholder(const struct connector *connector)
{
    return connector && connector->spec == placeholder_spec;
}

const struct connector *connector_load(const struct connector *resolved,
                                       struct program_request request, struct error *error)
{
    if (!connector_is_placeholder(resolved))
        return resolved;

    AUTO_JSON json_t *command = program_lookup_command(request.side, resolved->type, NULL);
    AUTO_FREE char *path = xasprintf("%s.%s", side_name(request.side), resolved->type);

    if (!command) {
        error_set(error, ERROR_TRANSIENT, "connector_failed", "%s: its program is gone", path);
        return NULL;
    }
    request.type = resolved->type;
    request.command = command;
    request.timeout = json_number_or(program_lookup_settings(), "timeout", 0);

    struct connector *connector = registry->load_program(&request, error);
    AUTO_JSON json_t *schema = connector ? connector_config_schema(connector) : NULL;

    if (!connector || !request.config || schema_check(schema, request.config, path, error))
        return connector;
    connector_unload(connector);
    return NULL;
}

void connector_unload(const struct connector *connector)
{
    if (connector && connector->is_program)
        registry->unload_program((struct connector *)connector);
}
