/*
 * Resolves the type that a pipeline names to a connector. Resolving runs nothing, so the daemon may
 * do it. An external program resolves to a placeholder, whose spec accepts any config and describes
 * no key: every key then counts as a secret, and none can be set over TCP. A run loads the program
 * itself, with connector_load. Resolved connectors are never freed.
 */
#pragma once

#include "engine/destination.h"
#include "engine/pipeline.h"
#include "engine/source.h"

/* The connectors that a program is built with. Each list ends with NULL. */
struct registry {
    const struct source *const *sources;
    const struct destination *const *destinations;
    const struct source *program_source; /* says which config keys the protocol gives a meaning */
    /* Runs a program's `spec`. The result is the first member of a source or of a destination. */
    struct connector *(*load_program)(const struct program_request *request, struct error *error);
    void (*unload_program)(struct connector *connector);
    const struct source *program_signer; /* a program's webhooks are signed as this source's are */
};

/* Call this first in main(), before any thread starts. The registry must last for ever. */
void resolve_set_registry(const struct registry *registry);
/* Gives this thread other lists of sources and destinations, which must last as long as it does. */
void resolve_set_thread_registry(const struct registry *registry);

/* The built-in connector of this type, or NULL. */
const struct connector *resolve_builtin(enum side side, const char *type);
/* These fail with ERROR_INVALID, naming the type and the nearest known one. */
const struct connector *resolve_connector(enum side side, const char *type, struct error *error);
/* For a credential, which may be of either side. */
const struct connector *resolve_either(const char *type, struct error *error);
const struct source *resolve_source(const json_t *pipeline, struct error *error);
const struct destination *resolve_destination(const json_t *pipeline, struct error *error);
/* The types that can be listed, as the keys of an object. The value is true for a program. */
json_t *resolve_types(enum side side);

/* The JSON Schema of the connector's config. The caller owns it. */
json_t *connector_config_schema(const struct connector *connector);
/* The same, parsed once for all threads, since a fleet needs it for each pipeline. Do not change
 * it. */
json_t *connector_shared_schema(const struct connector *connector);
/* The pipeline's selection of its source's streams. */
struct catalog *resolve_catalog(const json_t *pipeline, struct error *error) MUST_CHECK;
/*
 * Like resolve_catalog, for a source that is already resolved or loaded. NULL gives NULL. It also
 * takes the streams of `inherited`, which may be NULL; see `struct destination_request`.
 */
struct catalog *source_catalog(const struct source *source, const json_t *pipeline,
                               json_t *inherited, struct error *error) MUST_CHECK;
/* Applies the source's `personal_data` setting to a catalog. Either may be NULL. Returns it. */
struct catalog *source_apply_personal_data(const struct source *source, const json_t *pipeline,
                                           struct catalog *catalog);
/* The built-in table of personal fields, or NULL. It also serves the records of `write`. */
const struct personal_table *resolve_personal_table(void);
/* Gives the catalog, or NULL, the `views` of the pipeline's source. Those above do this too. */
struct catalog *resolve_views(struct catalog *catalog, const json_t *pipeline);

bool connector_is_placeholder(const struct connector *connector);
/*
 * Loads the connector for a run. A built-in connector is returned as is. A program is asked for its
 * spec, and the config is checked against that. Fills in the request's `type`, `command` and
 * `timeout`.
 */
const struct connector *connector_load(const struct connector *resolved,
                                       struct program_request request, struct error *error)
    MUST_CHECK;
/* Frees what connector_load has loaded. Accepts any connector, or NULL. */
void connector_unload(const struct connector *connector);
