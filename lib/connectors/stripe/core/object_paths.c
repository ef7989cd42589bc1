#include "connectors/stripe/core/object_paths.h"

#include "connectors/stripe/http/reply.h"

#include <string.h>

void object_visit(struct slice object, const char *path, value_visitor *visit, void *context)
{
    if (slice_is_array(object)) {
        for (struct slice rest = slice_inside(object), each; slice_next(&rest, &each);)
            object_visit(each, path, visit, context);
    } else if (!path) {
        if (object.size && object.data[0] != 'n')
            visit(context, object);
    } else if (slice_is_object(object)) {
        const char *dot = strchr(path, '.');
        AUTO_FREE char *field = dot ? xstrndup(path, (size_t)(dot - path)) : NULL;

        object_visit(slice_get(object, dot ? field : path), dot ? dot + 1 : NULL, visit, context);
    }
}

static void collect_id(void *ids, struct slice value)
{
    AUTO_FREE char *id = stripe_reference(value);

    if (id && *id)
        json_object_set_new(ids, id, json_true());
}

void object_collect_ids(struct slice object, const json_t *paths, json_t *ids)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        object_visit(object, json_string_value(json_array_get(paths, i)), collect_id, ids);
}

static void note_if_set(void *found, struct slice value)
{
    *(bool *)found |= value.data[0] != 'f' && slice_int_or(value, 1) != 0;
}

bool object_has_any(struct slice object, const json_t *paths)
{
    bool found = false;

    for (size_t i = 0; i < json_array_size(paths); i++)
        object_visit(object, json_string_value(json_array_get(paths, i)), note_if_set, &found);
    return found;
}
