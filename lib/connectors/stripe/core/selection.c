#include "connectors/stripe/core/selection.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/expansions.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static json_t *expansions_of(const struct resource *resource, const json_t *entry)
{
    json_t *fields = resource->expand ? json_deep_copy(resource->expand) : json_array(), *each;
    size_t i;

    json_array_foreach (json_object_get(entry, "expand"), i, each) {
        const char *field = json_string_value(each);

        /* Accept the spelling for a list request too. */
        if (text_starts_with(field, "data."))
            field += sizeof "data";
        if (!json_contains_text(fields, field))
            json_array_append_new(fields, json_string(field));
    }
    return fields;
}

static uint64_t hash_of_fields(uint64_t seed, const json_t *entry)
{
    AUTO_FREE char *fields = json_compact(json_object_get(entry, "fields"));
    const json_t *excluded = json_object_get(entry, "exclude_fields");
    AUTO_FREE char *exclusions = json_compact(json_array_size(excluded) ? excluded : NULL);

    return text_hash(text_hash(seed, fields), exclusions);
}

static void set_schema_digest(const struct stripe_config *config, struct selection *selections,
                              const struct resource *resource)
{
    struct selection *selection = &selections[resource->index];
    AUTO_FREE char *expand = json_compact(selection->expand);
    AUTO_FREE char *rest =
        xasprintf("%s %" PRId64 " %" PRId64 " %" PRId64 " %d %s", expand, selection->gte,
                  selection->lt, selection->limit, selection->skips_backfill,
                  (config->api_version ? config->api_version : ""));
    uint64_t schema_digest = hash_of_fields(text_hash(0, rest), selection->stream->entry);

    /* A child's fields also narrow the copies of it that its parent embeds. */
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling) {
        const struct stream *stream = selections[child->index].stream;

        if (stream && child->embedded &&
            hash_of_fields(0, stream->entry) != hash_of_fields(0, NULL))
            schema_digest = hash_of_fields(schema_digest, stream->entry);
    }
    if (config->drops_personal_data)
        schema_digest = text_hash(schema_digest, "no personal data");
    schema_digest ^= selection->stream->copies_digest;
    snprintf(selection->schema_digest, sizeof selection->schema_digest, "%016" PRIx64,
             schema_digest);
}

static struct selection select_resource(const struct stripe_config *config,
                                        const struct catalog *catalog,
                                        const struct resource *resource)
{
    const struct stream *stream = catalog_find(catalog, resource->name);
    const json_t *entry = stream ? stream->entry : NULL;
    const json_t *range = json_object_get(entry, "time_range");
    const json_t *revalidated = config->revalidate_objects;
    json_t *expand = stream ? expansions_of(resource, entry) : NULL;

    return (struct selection){
        .stream = stream,
        .gte = json_time_or(range, "gte", 0),
        .lt = json_time_or(range, "lt", NO_BOUND),
        .limit = json_int_or(entry, "backfill_limit", config->backfill_limit),
        .skips_backfill = json_flag_or(entry, "skip_backfill", false),
        .full_refresh = text_equal(json_text(entry, "sync_mode"), "full_refresh"),
        .always_fetches = json_array_size(expand) || json_is_true(revalidated) ||
                          json_contains_text(revalidated, resource->name) ||
                          json_contains_text(revalidated, resource->object),
        .expands_more = json_array_size(expand) > json_array_size(resource->expand),
        .expand = expand,
    };
}

/* Stripe refuses to expand a path that the request's API version does not have. */
static json_t *holder_expansions(const struct stripe_config *config, const struct resource *view)
{
    const json_t *moved = view->fills->moved;
    json_t *paths = json_deep_copy(view->expand), *each;
    size_t i;

    if (!moved || strcmp(resources_api_version(config), json_text(moved, "since")) >= 0)
        return paths;
    json_array_foreach (view->expand, i, each) {
        const char *path = json_string_value(each), *at = strstr(path, json_text(moved, "to"));

        if (at)
            json_array_set_new(
                paths, i, json_sprintf("%.*s%s", (int)(at - path), path, json_text(moved, "from")));
    }
    return paths;
}

/* A view's list has no range of its own, since that of its stream applies to each row. */
static struct selection select_view(const struct stripe_config *config, const struct resource *view,
                                    const struct selection *filled)
{
    return (struct selection){
        .lt = NO_BOUND,
        .limit = view->holder_field ? filled->limit : NO_BOUND,
        .skips_backfill = view->holder_field && filled->skips_backfill,
        .always_fetches = true,
        .expand =
            view->holder_field ? holder_expansions(config, view) : json_deep_copy(filled->expand),
    };
}

static void set_embeds(struct selection *selection, const struct resources *resources,
                       const struct resource *resource)
{
    selection->embeds = xcalloc(resources->count, sizeof *selection->embeds);
    for (size_t i = json_array_size(resource->expand); i < json_array_size(selection->expand); i++)
        expansion_mark(resources, resource,
                       json_string_value(json_array_get(selection->expand, i)) ?: "",
                       selection->embeds);
}

struct selection *selections_new(const struct stripe_config *config, const struct catalog *catalog,
                                 const struct resources *resources)
{
    struct selection *selections = xcalloc(resources->count, sizeof *selections);

    for (size_t i = 0; i < resources->count; i++) {
        const struct resource *resource = &resources->all[i];

        selections[i] = resource->fills
                            ? select_view(config, resource, &selections[resource->fills->index])
                            : select_resource(config, catalog, resource);
        if (selections[i].expands_more)
            set_embeds(&selections[i], resources, resource);
    }
    for (size_t i = 0; i < resources->count; i++)
        if (selections[i].stream)
            set_schema_digest(config, selections, &resources->all[i]);
    return selections;
}

void selections_free(struct selection *selections, size_t count)
{
    for (size_t i = 0; selections && i < count; i++) {
        json_decref(selections[i].expand);
        free(selections[i].embeds);
    }
    free(selections);
}

bool selections_embed(const struct selection *selections, size_t count,
                      const struct resource *resource)
{
    for (size_t i = 0; i < count; i++)
        if (selections[i].embeds && selections[i].embeds[resource->index])
            return true;
    return false;
}

bool selection_has_time(const struct selection *selection, int64_t created)
{
    return !created || (created >= selection->gte && created < selection->lt);
}

/* A stream that is limited to its newest rows does without those that its list hides. */
bool selection_needs_view(const struct selection *selection, const struct stripe_config *config,
                          const struct resource *resource, const struct resource *view)
{
    return resource_descends_from(resource, view->fills) &&
           !(view->test_mode_only && config->is_live) &&
           (view->holder_field || (selection->limit == NO_BOUND && !selection->skips_backfill));
}

bool selections_ask_each_parent(const struct selection *selections, const struct resource *child)
{
    return !child->embedded || selections[child->index].expands_more;
}

bool selections_walk_per_parent(const struct selection *selections, const struct resource *list)
{
    return list->parent && (selections_ask_each_parent(selections, list) ||
                            selections_walk_per_parent(selections, list->parent));
}

const char *selection_walk_expands(const struct resource *list)
{
    while (list->parent && list->parent->parent)
        list = list->parent;
    return list->parent && list->needs_expand ? list->embedded : NULL;
}

bool selections_share_walk(const struct selection *selections, const struct resource *a,
                           const struct resource *b)
{
    const struct selection *first = &selections[a->index], *second = &selections[b->index];

    return resource_root(a) == resource_root(b) && !a->fills == !b->fills &&
           a->is_listed_once == b->is_listed_once &&
           selections_walk_per_parent(selections, a) == selections_walk_per_parent(selections, b) &&
           text_equal(selection_walk_expands(a), selection_walk_expands(b)) &&
           first->gte == second->gte && first->lt == second->lt && first->limit == second->limit &&
           first->skips_backfill == second->skips_backfill;
}
