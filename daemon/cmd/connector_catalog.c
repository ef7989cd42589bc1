#include "cmd/connector_catalog.h"

#include "common/json.h"
#include "engine/wire.h"

enum {
    ARGUMENT_BYTES = 128 << 10,
    ENTRY_BYTES = 160, /* what an engine adds to each stream: its modes and a time range */
};

static size_t size_of(const json_t *value)
{
    return value ? json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) : 0;
}

json_t *connector_catalog_shorten(const json_t *discovered)
{
    static const char *const kept[] = {"default", "parent", "embedded_at", "in_sets"};
    json_t *catalog = json_deep_copy(discovered), *stream;
    json_t *streams = json_object_get(catalog, "streams");
    size_t i;

    json_array_foreach (streams, i, stream) {
        json_t *metadata = json_object();

        for (size_t k = 0; k < COUNT_OF(kept); k++)
            json_object_set(metadata, kept[k],
                            json_object_get(json_object_get(stream, "metadata"), kept[k]));
        json_object_set_new(stream, "metadata", metadata);
    }
    size_t size = size_of(catalog) + json_array_size(streams) * ENTRY_BYTES;

    for (i = json_array_size(streams); i-- > 0 && size >= ARGUMENT_BYTES;) {
        stream = json_array_get(streams, i);
        if (json_is_false(json_at(stream, "metadata.default"))) {
            size -= size_of(json_object_get(stream, "json_schema"));
            json_object_del(stream, "json_schema");
        }
    }
    return catalog;
}

void connector_catalog_add(json_t *configured, const char *addition)
{
    if (!json_is_array(json_object_get(configured, "additions")))
        json_object_set_new(configured, "additions", json_array());
    json_array_append_new(json_object_get(configured, "additions"), json_string(addition));
}

void connector_catalog_complete(json_t *configured, const json_t *discovered, const json_t *state)
{
    AUTO_JSON json_t *selected = json_object();
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(configured, "streams"), i, entry) {
        json_t *stream = json_object_get(entry, "stream");
        const json_t *own =
            json_find_named(json_object_get(discovered, "streams"), json_text(stream, "name"));

        json_object_set_new(stream, "metadata", json_deep_copy(json_object_get(own, "metadata")));
        json_object_set(selected, json_text(stream, "name"), stream);
    }
    json_object_update(selected, json_object_get(state, "streams"));
    if (!json_object_get(configured, "additions") &&
        json_object_size(selected) > json_array_size(json_object_get(discovered, "streams")) / 2)
        connector_catalog_add(configured, ADDITION_DEFAULT_SELECTION);
}
