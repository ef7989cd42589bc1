#include "connectors/stripe/catalog/resource.h"

#include "common/text.h"

const struct resource *resources_find(const struct resources *resources, const char *name)
{
    for (size_t i = 0; name && i < resources->count; i++)
        if (text_equal(resources->all[i].name, name))
            return &resources->all[i];
    return NULL;
}

const struct resource *resource_root(const struct resource *resource)
{
    return resource->parent ? resource_root(resource->parent) : resource;
}

bool resource_descends_from(const struct resource *resource, const struct resource *ancestor)
{
    if (ancestor->fills) {
        for (const struct resource *view = ancestor->first_child; view; view = view->next_sibling)
            if (resource_descends_from(resource, view))
                return true;
        return resource_descends_from(resource, ancestor->fills);
    }
    return resource && (resource == ancestor || resource_descends_from(resource->parent, ancestor));
}

bool resource_is_embedded(const struct resource *resource)
{
    return resource->embedded && !resource->needs_expand;
}

bool resource_has_own_events(const struct resource *child)
{
    return (child->events || child->set_event) && !resource_is_embedded(child);
}

bool resource_has_events(const struct resource *resource)
{
    return resource->events || resource->set_event ||
           (resource->embedded && resource_has_events(resource->parent));
}

const struct resource *resource_announcer(const struct resource *resource)
{
    return !resource->events && resource_is_embedded(resource) ? resource->parent : resource;
}

const char *resource_listed_flag(const struct resource *resource)
{
    void *condition = json_object_iter((json_t *)resource->unlisted);

    return json_is_false(json_object_iter_value(condition)) ? json_object_iter_key(condition)
                                                            : NULL;
}

size_t resource_pass_count(const struct resource *resource)
{
    return resource->passes ? json_array_size(resource->passes) : 1;
}
