#include "connectors/stripe/catalog/references.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

json_t *references_named_by(const json_t *by_object, const char *object, const char *name)
{
    const char *dot = strrchr(object, '.');
    AUTO_FREE char *sibling = xasprintf("%.*s%s", dot ? (int)(dot - object) + 1 : 0, object, name);
    json_t *found = json_object_get(by_object, sibling);

    return found ? found : json_object_get(by_object, name);
}

/* By object type: its top-level stream or, if it has none, each child stream that lists it. */
static json_t *streams_by_object(const json_t *entries)
{
    AUTO_JSON json_t *tops = json_object();
    json_t *all = json_object(), *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        json_t *index = json_object_get(entry, "parent") ? all : tops;
        const char *object = json_text(entry, "object");

        if (!json_object_get(index, object))
            json_object_set_new(index, object, json_array());
        json_array_append(json_object_get(index, object), json_object_get(entry, "name"));
    }
    json_object_update(all, tops);
    return all;
}

/* The description gives no target for an id that cannot be expanded, so infer it from the name. */
static void add_named(json_t *references, const json_t *entry, const json_t *by_object)
{
    const char *field;
    json_t *type;

    json_object_foreach (json_object_get(entry, "columns"), field, type) {
        json_t *streams = text_equal(json_string_value(type), "string")
                              ? references_named_by(by_object, json_text(entry, "object"), field)
                              : NULL;

        if (streams)
            json_object_set(references, field, streams);
    }
}

static void add_described(json_t *references, const json_t *entry, const json_t *by_object)
{
    const char *path;
    json_t *objects, *object;
    size_t i;

    json_object_foreach (json_object_get(entry, "references"), path, objects) {
        AUTO_FREE char *column = xstrndup(path, strcspn(path, "."));
        AUTO_JSON json_t *streams = json_array();

        json_array_foreach (objects, i, object)
            json_array_extend(streams, json_object_get(by_object, json_string_value(object)));
        /* A quirk may be about a column that this version of the API does not have. */
        if (json_array_size(streams) && json_object_get(json_object_get(entry, "columns"), column))
            json_object_set(references, path, streams);
    }
}

json_t *references_resolve(const json_t *entries)
{
    AUTO_JSON json_t *by_object = streams_by_object(entries);
    json_t *all = json_object(), *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        json_t *references = json_child(all, json_text(entry, "name"));
        const json_t *parent = json_object_get(entry, "parent");

        add_named(references, entry, by_object);
        add_described(references, entry, by_object);
        if (parent)
            json_object_set_new(references, json_text(parent, "field"),
                                json_pack("[s]", json_text(parent, "stream")));
    }
    return all;
}
