/* From an OpenAPI description to a catalog, all of whose names must be plain. Input: the file. */
#include "tests/fuzz/fuzz.h"

#include "connectors/stripe/catalog/derive.h"
#include "connectors/stripe/catalog/resource.h"

#include <ctype.h>

static bool is_plain(const char *text, const char *signs)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(signs, *at))
            return false;
    return *text;
}

static void check_resource(const struct resources *resources, const struct resource *resource)
{
    size_t depth = 0;

    assert(is_plain(resource->name, resource->fills ? "_." : "_") &&
           is_plain(resource->path, "/_-{}"));
    assert(text_starts_with(resource->path, resource->v2 ? "/v2/" : "/v1/"));
    assert(resources_find(resources, resource->name) == resource);
    assert(resource->parent || !strchr(resource->path, '{'));
    for (const struct resource *each = resource; each; each = each->parent)
        depth++, assert(depth <= resources->count);
}

/* A few of the built-in streams, since all of them would take most of the time. */
static const json_t *known_table(void)
{
    static json_t *table;

    if (table)
        return table;
    table = resources_builtin_table();

    json_t *streams = json_object_get(table, "streams");

    for (size_t i = json_array_size(streams); i--;)
        if (!text_starts_with(json_text(json_array_get(streams, i), "path"), "/v1/customers"))
            json_array_remove(streams, i);
    return table;
}

void fuzz(char *input, size_t size)
{
    struct resources resources;
    struct error error;
    json_t *table = derive_table(file_holding(input, size), known_table(), &error);

    if (!table) {
        check_error(&error);
        return;
    }
    resources_init(&resources, table);
    assert(is_plain(resources.api_version, "-."));
    for (size_t i = 0; i < resources.count; i++)
        check_resource(&resources, &resources.all[i]);

    struct catalog *catalog = catalog_new(resources.discovered, NULL, &error);

    for (size_t i = 0; catalog && i < catalog->count; i++)
        for (size_t n = 0; n < catalog->streams[i].column_count; n++)
            assert(is_plain(catalog->streams[i].columns[n].name, "_"));
    catalog_free(catalog);
    resources_release(&resources);
}
