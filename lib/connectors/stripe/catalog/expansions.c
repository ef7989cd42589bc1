#include "connectors/stripe/catalog/expansions.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

/* What follows the field in the path: "" if the path ends there, and NULL if it goes elsewhere. */
static const char *after(const char *path, const char *field)
{
    const char *rest = field && text_starts_with(path, field) ? path + strlen(field) : NULL;

    return !rest || !*rest ? rest : *rest == '.' ? rest + 1 : NULL;
}

/* A list holds children, or is named for its stream, as a charge's `refunds` are. */
static const char *after_list(const char *path, const struct resource *holder,
                              const struct resource *member)
{
    if (member->parent || member->fills)
        return member->parent == holder ? after(path, member->embedded) : NULL;

    AUTO_FREE char *plural = xasprintf("%ss", member->name);

    return after(path, plural);
}

static void mark(const struct resources *resources, const struct resource *resource,
                 const char *path, unsigned char *embeds, bool is_row)
{
    const char *field, *rest;
    json_t *names;

    if (!*path)
        return;
    json_object_foreach ((json_t *)resource->references, field, names)
        for (size_t i = 0; (rest = after(path, field)) && i < json_array_size(names); i++) {
            const struct resource *target =
                resources_find(resources, json_string_value(json_array_get(names, i)));

            if (!target)
                continue;
            embeds[target->index] |= EMBEDS_OBJECT;
            mark(resources, target, rest, embeds, false);
        }
    for (const struct resource *member = resources->all; member < resources->all + resources->count;
         member++) {
        if (member->fills || !(rest = after_list(path, resource, member)))
            continue;
        embeds[member->index] |=
            is_row && json_object_get(member->references, expansion_holder_field(resource, member))
                ? EMBEDS_LIST
                : EMBEDS_OBJECT;
        mark(resources, member, after(rest, "data") ?: "", embeds, false);
    }
}

void expansion_mark(const struct resources *resources, const struct resource *resource,
                    const char *path, unsigned char *embeds)
{
    mark(resources, resource, path, embeds, true);
}

const char *expansion_holder_field(const struct resource *holder, const struct resource *member)
{
    return member->parent == holder ? member->parent_field : holder->name;
}
