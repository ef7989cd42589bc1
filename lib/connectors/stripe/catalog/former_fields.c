#include "connectors/stripe/catalog/former_fields.h"

#include "common/embed.h"
#include "common/json.h"

#include <string.h>

EMBED(stripe_former_fields_text, "lib/connectors/stripe/catalog/former_fields.json");

enum { DATE_SIZE = 10 }; /* a version starts with its date */

/* Replaces a member, which others may share, by a shallow copy. Returns that. */
static json_t *unshare(json_t *holder, const char *key)
{
    json_object_set_new(holder, key, json_copy(json_object_get(holder, key)));
    return json_object_get(holder, key);
}

static void add_columns(json_t *stream, json_t *fields)
{
    AUTO_JSON json_t *schemas = resources_type_schemas();
    json_t *properties = unshare(unshare(stream, "json_schema"), "properties"), *type;
    const char *name;

    json_object_foreach (fields, name, type)
        if (!json_object_get(properties, name))
            json_object_set(properties, name, json_object_get(schemas, json_string_value(type)));
}

static void note_absent(json_t *stream, json_t *fields, const char *last_version)
{
    json_t *former = json_child(unshare(stream, "metadata"), "former_fields"), *unused;
    const char *name;

    json_object_foreach (fields, name, unused)
        json_object_set_new(former, name, json_string(last_version));
}

json_t *former_fields_discover(const struct resources *resources,
                               const struct stripe_config *config)
{
    AUTO_JSON json_t *table = json_loads(stripe_former_fields_text, 0, NULL);
    const char *version = config->api_version ?: resources->api_version, *last_version;
    json_t *discovered = json_copy(resources->discovered),
           *streams = unshare(discovered, "streams");
    json_t *by_stream;

    for (size_t i = 0; i < json_array_size(streams); i++) {
        json_object_foreach (table, last_version, by_stream) {
            const json_t *shared = json_array_get(streams, i);
            json_t *fields = json_object_get(by_stream, json_text(shared, "name"));

            if (!fields)
                continue;

            json_t *stream = json_copy((json_t *)shared);

            if (strncmp(version, last_version, DATE_SIZE) > 0)
                note_absent(stream, fields, last_version);
            else if (resources->is_builtin)
                add_columns(stream, fields);
            json_array_set_new(streams, i, stream);
        }
    }
    return discovered;
}
