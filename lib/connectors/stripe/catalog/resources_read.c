/* Makes the resources from a table, and keeps the built-in ones. */
#include "connectors/stripe/catalog/resource.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/quirks.h"
#include "connectors/stripe/catalog/references.h"
#include "engine/catalog.h"

#include <pthread.h>
#include <string.h>

EMBED(stripe_catalog_text, "lib/connectors/stripe/catalog/catalog.json");
EMBED(stripe_fields_text, "lib/connectors/stripe/catalog/fields.json");

static struct resources builtin;

static struct resource resource_from_json(const json_t *entry, size_t index)
{
    const json_t *parent = json_object_get(entry, "parent");
    const char *form = json_text(entry, "form");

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
        .moved = json_object_get(entry, "moved"),
        .lift = json_object_get(entry, "lift"),
        .form = text_equal(form, "gathered") ? FORM_GATHERED
                : text_equal(form, "daily")  ? FORM_DAILY
                                             : FORM_LIST,
        .retired_since = json_string_value(json_at(entry, "retired.since")),
        .retired_hint = json_string_value(json_at(entry, "retired.hint")),
        .v2 = text_starts_with(json_text_or(entry, "path", ""), "/v2/"),
        .paginated = json_flag_or(entry, "paginated", true),
        .created_filter = json_flag_or(entry, "created_filter", false),
        .partial_events = json_flag_or(entry, "partial_events", false),
        .expires = json_flag_or(entry, "expires", false),
        .silent_edits = json_flag_or(entry, "silent_edits", false),
        .follows_activity = json_flag_or(entry, "follows_activity", false),
        .append_only = json_flag_or(entry, "append_only", false),
        .unlisted = json_object_get(entry, "unlisted"),
        .parent_query = json_text(parent, "query"),
        .parent_field = json_text(parent, "field"),
        .embedded = json_text(parent, "embedded"),
        .only_if = json_text(parent, "only_if"),
        .needs_expand = json_flag_or(parent, "needs_expand", false),
        .may_be_absent = json_flag_or(parent, "may_be_absent", false),
        .adds_parent_field = json_flag_or(parent, "add_field", false),
        .parent_owns_rows = json_flag_or(parent, "owns_rows", false),
        .holder_field = json_text(entry, "field"),
        .owner_field = json_text(entry, "owner"),
        .test_mode_only = json_flag_or(entry, "test_mode", false),
        .is_listed_once = json_flag_or(entry, "once", false),
    };
}

json_t *resources_type_schemas(void)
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
    static const char *const passed_on[] = {"volatile", "secret_paths", "holds", "changes_key",
                                            "group"};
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

    /* Each object that holds rows of a gathered stream is the parent of a set of them. */
    if (resource->form == FORM_GATHERED)
        json_object_set_new(metadata, "in_sets", json_true());
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        json_object_set(metadata, passed_on[i], json_object_get(entry, passed_on[i]));
    return json_pack("{ss s[[s][s]] ss s{ss sO} so}", "name", resource->name, "primary_key", "id",
                     "_account_id", "newer_than_field", "_updated_at", "json_schema", "type",
                     "object", "properties", properties, "metadata", metadata);
}

json_t *resources_builtin_table(void)
{
    return json_loads(stripe_catalog_text, 0, NULL);
}

static json_t *entry_at(const json_t *table, size_t index)
{
    const json_t *streams = json_object_get(table, "streams");

    return index < json_array_size(streams)
               ? json_array_get(streams, index)
               : json_array_get(json_object_get(table, "views"), index - json_array_size(streams));
}

static void link_resource(struct resources *resources, struct resource *resource)
{
    const json_t *entry = entry_at(resources->table, resource->index);

    resource->fills = resources_find(resources, json_text(entry, "fills"));
    resource->parent =
        resources_find(resources, json_string_value(json_at(entry, "parent.stream")));
    if (resource->parent) {
        resource->next_sibling = resource->parent->first_child;
        resources->all[resource->parent->index].first_child = resource;
    }
    resource->rules = rules_read(resources, resource, entry);
}

void resources_init(struct resources *resources, json_t *table)
{
    AUTO_JSON json_t *schemas = resources_type_schemas();
    /* The prefixes of the client secrets of intents, sessions and sources. */
    AUTO_JSON json_t *secret_prefixes =
        json_pack("[sssssss]", "pi_", "seti_", "cs_", "vs_", "src_", "fcsess_", "payatt_");
    const json_t *entries = json_object_get(table, "streams");
    json_t *described = json_array(), *entry;
    size_t i;

    quirks_apply(table);

    size_t count = json_array_size(entries) + json_array_size(json_object_get(table, "views"));
    AUTO_JSON json_t *references = references_resolve(entries);

    *resources = (struct resources){
        .all = xcalloc(count, sizeof *resources->all),
        .count = count,
        .api_version = json_text(table, "api_version"),
        .discovered = json_pack("{so}", "streams", described),
        .table = table,
    };
    for (i = 0; i < count; i++)
        resources->all[i] = resource_from_json(entry_at(table, i), i);
    for (i = 0; i < count; i++)
        link_resource(resources, &resources->all[i]);
    json_array_foreach (entries, i, entry) {
        resources->all[i].references = json_object_get(references, resources->all[i].name);
        json_array_append_new(described,
                              describe(&resources->all[i], entry, schemas, secret_prefixes));
        json_object_set(json_object_get(json_array_get(described, i), "metadata"), "references",
                        json_object_get(references, resources->all[i].name));
    }
}

void resources_release(struct resources *resources)
{
    for (size_t i = 0; i < resources->count; i++)
        rules_release(&resources->all[i].rules);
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

const json_t *resources_volatile_fields(struct slice object)
{
    const struct resources *resources = resources_builtin();
    struct slice type = slice_get(object, "object");

    for (size_t i = 0; type.size && i < resources->count; i++)
        if (slice_equals(type, resources->all[i].object))
            return json_object_get(entry_at(resources->table, i), "volatile");
    return NULL;
}

bool resource_check_version(const struct resource *resource, const struct stripe_config *config,
                            struct error *error)
{
    const char *version = resources_api_version(config);

    /* A version starts with its date. */
    if (!resource->retired_since || strcmp(version, resource->retired_since) < 0)
        return true;
    error_set(error, ERROR_BLOCKED, "stream_retired",
              "Stripe removed %s in API version %s, and this pipeline uses %s", resource->name,
              resource->retired_since, version);
    return error_hint(error, "%s", resource->retired_hint);
}
