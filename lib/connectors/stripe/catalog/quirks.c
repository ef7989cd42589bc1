#include "connectors/stripe/catalog/quirks.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>

EMBED(stripe_quirks_text, "lib/connectors/stripe/catalog/quirks.json");

/* A quirk may be about a parent or a field that this version of the API does not have. */
static void merge(json_t *entry, json_t *own)
{
    bool has_parent = json_object_get(entry, "parent");
    json_t *expand = json_array(), *path;
    size_t i;

    json_object_update_recursive(entry, own);
    if (!has_parent)
        json_object_del(entry, "parent");
    json_array_foreach (json_object_get(own, "expand"), i, path) {
        const char *text = json_string_value(path);
        AUTO_FREE char *column = xstrndup(text, strcspn(text, "."));

        if (json_object_get(json_object_get(entry, "columns"), column))
            json_array_append(expand, path);
    }
    json_object_set_new(entry, "expand", expand);
}

/* Streams are in order of name. */
static void add_stream(json_t *streams, const char *name)
{
    size_t at = 0;

    while (at < json_array_size(streams) &&
           strcmp(json_text(json_array_get(streams, at), "name"), name) < 0)
        at++;
    json_array_insert_new(streams, at, json_pack("{ss}", "name", name));
}

static const json_t *root_of(const json_t *streams, const json_t *entry)
{
    const char *parent = json_string_value(json_at(entry, "parent.stream"));

    return parent ? root_of(streams, json_find_named(streams, parent)) : entry;
}

/* The group that lists a prefix of the path; or NULL. */
static json_t *group_of(const char *path, const json_t *quirks)
{
    const char *group;
    json_t *prefixes;

    json_object_foreach (json_object_get(quirks, "/groups"), group, prefixes)
        for (size_t i = 0; i < json_array_size(prefixes); i++)
            if (text_starts_with(path, json_string_value(json_array_get(prefixes, i))))
                return json_string(group);
    return NULL;
}

/* A view is its stream's list, or its holder's, but for the keys that it sets. */
static void add_view(json_t *table, const json_t *entry, const char *suffix, json_t *own)
{
    static const char *const inherited[] = {"object", "path", "created_field", "created_filter",
                                            "paginated"};
    const json_t *streams = json_object_get(table, "streams");
    json_t *views = json_object_get(table, "views");
    const char *name = json_text(entry, "name"), *holder = json_text(own, "holder");
    const char *parent = json_string_value(json_at(own, "parent.stream"));
    const json_t *model = holder ? json_find_named(streams, holder) : entry;
    AUTO_FREE char *view_name = xasprintf("%s.%s", name, suffix);

    if (!model || json_find_named(views, view_name) ||
        (parent && !json_find_named(streams, parent) && !json_find_named(views, parent)))
        return;

    json_t *view = json_pack("{ss ss}", "name", view_name, "fills", name);

    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        json_object_set(view, inherited[i], json_object_get(model, inherited[i]));
    if (holder)
        json_object_set(view, "passes", json_object_get(model, "passes"));
    json_object_update(view, own);
    json_array_append_new(views, view);
}

static void add_views(json_t *table)
{
    json_t *views = json_array(), *entry, *own;
    const char *suffix;
    size_t i, count;

    json_object_set_new(table, "views", views);
    /* A view's parent may be a view that comes later in the file. */
    do {
        count = json_array_size(views);
        json_array_foreach (json_object_get(table, "streams"), i, entry)
            json_object_foreach (json_object_get(entry, "hidden"), suffix, own)
                add_view(table, entry, suffix, own);
    } while (json_array_size(views) > count);
}

void quirks_apply(json_t *table)
{
    AUTO_JSON json_t *quirks = json_loads(stripe_quirks_text, 0, NULL);
    json_t *streams = json_object_get(table, "streams"), *each;
    const char *name;
    size_t i;

    json_object_foreach (quirks, name, each)
        if (json_object_get(each, "form") && !json_find_named(streams, name))
            add_stream(streams, name);
    json_array_foreach (streams, i, each)
        merge(each, json_object_get(quirks, json_text(each, "name")));
    json_array_foreach (streams, i, each)
        json_object_set_new(each, "group",
                            group_of(json_text_or(root_of(streams, each), "path", ""), quirks));
    add_views(table);
}
