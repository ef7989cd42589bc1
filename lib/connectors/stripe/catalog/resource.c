#include "connectors/stripe/catalog/resource.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/references.h"
#include "engine/catalog.h"

#include <pthread.h>

EMBED(stripe_catalog_text, "lib/connectors/stripe/catalog/catalog.json");
EMBED(stripe_fields_text, "lib/connectors/stripe/catalog/fields.json");
EMBED(stripe_quirks_text, "lib/connectors/stripe/catalog/quirks.json");

static struct resources builtin;

static struct resource resource_from_json(const json_t *entry, size_t index)
{
    const json_t *parent = json_object_get(entry, "parent");

    return (struct resource){
        .index = index,
        .name = json_text(entry, "name"),
        .object = json_text(entry, "object"),
        .path = json_text(entry, "path"),
        .created_field = json_text(entry, "created_field"),
        .passes = json_object_get(entry, "passes"),
        .expand = json_object_get(entry, "expand"),
        .events = json_object_get(entry, "events"),
        .delete_events = json_object_get(entry, "delete_events"),
        .set_event = json_text(entry, "set_event"),
        .settles_on = json_text(entry, "settles_on"),
        .v2 = text_starts_with(json_text_or(entry, "path", ""), "/v2/"),
        .paginated = json_flag_or(entry, "paginated", true),
        .created_filter = json_flag_or(entry, "created_filter", false),
        .partial_events = json_flag_or(entry, "partial_events", false),
        .expires = json_flag_or(entry, "expires", false),
        .holds_price = json_flag_or(entry, "holds_price", false),
        .unlisted = json_object_get(entry, "unlisted"),
        .parent_query = json_text(parent, "query"),
        .parent_field = json_text(parent, "field"),
        .embedded = json_text(parent, "embedded"),
        .only_if = json_text(parent, "only_if"),
        .needs_expand = json_flag_or(parent, "needs_expand", false),
        .may_be_absent = json_flag_or(parent, "may_be_absent", false),
        .adds_parent_field = json_flag_or(parent, "add_field", false),
        .parent_owns_rows = json_flag_or(parent, "owns_rows", false),
    };
}

/* One schema for each type, which all fields share. */
static json_t *type_schemas(void)
{
    return json_pack("{so so so so so so}", "string", column_type_schema(COLUMN_TEXT), "integer",
                     column_type_schema(COLUMN_INTEGER), "number",
                     column_type_schema(COLUMN_NUMBER), "boolean",
                     column_type_schema(COLUMN_BOOLEAN), "json", column_type_schema(COLUMN_JSON),
                     "ref", column_type_schema(COLUMN_REFERENCE));
}

static json_t *describe(const struct resource *resource, json_t *entry, const json_t *schemas,
                        json_t *secret_prefixes)
{
    static const char *const passed_on[] = {"volatile", "secret_paths", "holds", "changes_key"};
    json_t *properties = json_object_get(entry, "columns"), *type;
    bool is_cheap = !resource->v2 && (!resource->parent || resource_is_embedded(resource));
    const char *field;

    json_object_foreach (properties, field, type)
        json_object_set(properties, field, json_object_get(schemas, json_string_value(type)));
    json_object_set(properties, "_account_id", json_object_get(schemas, "string"));
    json_object_set(properties, "_updated_at", json_object_get(schemas, "integer"));

    json_t *metadata = json_pack(
        "{sb ss ss sO* ss* so*}", "default", json_flag_or(entry, "default", is_cheap), "object",
        resource->object, "secret_field", "client_secret", "secret_prefixes", secret_prefixes,
        "parent", resource->parent ? resource->parent->name : NULL, "embedded_at",
        resource->embedded ? json_sprintf("%s.data", resource->embedded) : NULL);

    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        json_object_set(metadata, passed_on[i], json_object_get(entry, passed_on[i]));
    return json_pack("{ss s[[s][s]] ss s{ss sO} so}", "name", resource->name, "primary_key", "id",
                     "_account_id", "newer_than_field", "_updated_at", "json_schema", "type",
                     "object", "properties", properties, "metadata", metadata);
}

/* The group that lists a prefix of the stream's top-level path; or NULL. */
static const char *group_of(const struct resource *resource, const json_t *quirks)
{
    const char *group;
    json_t *prefixes;

    json_object_foreach (json_object_get(quirks, "/groups"), group, prefixes)
        for (size_t i = 0; i < json_array_size(prefixes); i++)
            if (text_starts_with(resource_root(resource)->path,
                                 json_string_value(json_array_get(prefixes, i))))
                return group;
    return NULL;
}

/* A quirk may be about a parent or a field that this version of the API does not have. */
static void apply_quirks(json_t *entry, const json_t *quirks)
{
    json_t *own = json_object_get(quirks, json_text(entry, "name")), *field;
    bool has_parent = json_object_get(entry, "parent");
    size_t i;

    json_object_update_recursive(entry, own);
    if (!has_parent)
        json_object_del(entry, "parent");
    json_array_foreach (json_object_get(own, "expand"), i, field)
        if (!json_object_get(json_object_get(entry, "columns"), json_string_value(field)))
            json_object_del(entry, "expand");
}

json_t *resources_builtin_table(void)
{
    return json_loads(stripe_catalog_text, 0, NULL);
}

void resources_init(struct resources *resources, json_t *table)
{
    AUTO_JSON json_t *schemas = type_schemas();
    AUTO_JSON json_t *quirks = json_loads(stripe_quirks_text, 0, NULL);
    /* The prefixes of the client secrets of intents, sessions and sources. */
    AUTO_JSON json_t *secret_prefixes =
        json_pack("[sssssss]", "pi_", "seti_", "cs_", "vs_", "src_", "fcsess_", "payatt_");
    const json_t *entries = json_object_get(table, "streams");
    json_t *described = json_array(), *entry;
    size_t i;

    *resources = (struct resources){
        .all = xcalloc(json_array_size(entries), sizeof *resources->all),
        .count = json_array_size(entries),
        .api_version = json_text(table, "api_version"),
        .discovered = json_pack("{so}", "streams", described),
        .table = table,
    };
    json_array_foreach (entries, i, entry) {
        apply_quirks(entry, quirks);
        resources->all[i] = resource_from_json(entry, i);
    }
    AUTO_JSON json_t *references = references_resolve(entries);

    json_array_foreach (entries, i, entry) {
        struct resource *resource = &resources->all[i];

        resource->parent =
            resources_find(resources, json_string_value(json_at(entry, "parent.stream")));
        if (resource->parent) {
            resource->next_sibling = resource->parent->first_child;
            resources->all[resource->parent->index].first_child = resource;
        }
        resource->holds_price =
            resource->holds_price && resource->parent && resources_find(resources, "price");
        json_array_append_new(described, describe(resource, entry, schemas, secret_prefixes));
        json_object_set(json_object_get(json_array_get(described, i), "metadata"), "references",
                        json_object_get(references, resource->name));
    }
    /* Groups need each stream's root, which is known only after all parents are linked. */
    json_array_foreach (described, i, entry) {
        const char *group = group_of(&resources->all[i], quirks);

        if (group)
            json_object_set_new(json_object_get(entry, "metadata"), "group", json_string(group));
    }
}

void resources_release(struct resources *resources)
{
    json_decref(resources->discovered);
    json_decref(resources->table);
    free(resources->all);
}

static void read_builtin(void)
{
    resources_init(&builtin, resources_builtin_table());
    builtin.is_builtin = true;
}

const struct resources *resources_builtin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_builtin);
    return &builtin;
}

const char *resources_api_version(const struct stripe_config *config)
{
    return config->api_version ? config->api_version : resources_builtin()->api_version;
}

json_t *resources_field_shapes(const json_t *json, bool *is_complete)
{
    struct stripe_config config = stripe_config_parse(json);

    *is_complete = !config.openapi_spec &&
                   text_equal(resources_api_version(&config), resources_builtin()->api_version);
    return json_loads(stripe_fields_text, 0, NULL);
}

const struct resource *resources_find(const struct resources *resources, const char *name)
{
    for (size_t i = 0; name && i < resources->count; i++)
        if (text_equal(resources->all[i].name, name))
            return &resources->all[i];
    return NULL;
}

const json_t *resources_volatile_fields(struct slice object)
{
    const struct resources *resources = resources_builtin();
    struct slice type = slice_get(object, "object");

    for (size_t i = 0; type.size && i < resources->count; i++)
        if (slice_equals(type, resources->all[i].object))
            return json_object_get(json_array_get(json_object_get(resources->table, "streams"), i),
                                   "volatile");
    return NULL;
}

const struct resource *resource_root(const struct resource *resource)
{
    return resource->parent ? resource_root(resource->parent) : resource;
}

bool resource_descends_from(const struct resource *resource, const struct resource *ancestor)
{
    return resource && (resource == ancestor || resource_descends_from(resource->parent, ancestor));
}

bool resource_is_embedded(const struct resource *resource)
{
    return resource->embedded && !resource->needs_expand;
}

bool resource_has_events(const struct resource *resource)
{
    return resource->events || resource->set_event ||
           (resource->embedded && resource_has_events(resource->parent));
}

size_t resource_pass_count(const struct resource *resource)
{
    return resource->passes ? json_array_size(resource->passes) : 1;
}
