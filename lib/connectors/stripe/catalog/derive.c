#include "connectors/stripe/catalog/derive.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/openapi.h"
#include "connectors/stripe/catalog/references.h"

#include <string.h>

struct draft {
    json_t *lists;    /* the description's lists, by key_of */
    json_t *streams;  /* by name */
    json_t *origins;  /* by stream name: the list that it came from */
    json_t *listed;   /* by object: the name of the first stream that has it */
    json_t *tops;     /* by path: the name of a stream with no parent */
    json_t *left_out; /* by path: why the list is not a stream */
    bool covers[2];   /* the description has lists of v1; of v2 */
};

static bool is_v2(const json_t *entry)
{
    return text_starts_with(json_text_or(entry, "path", ""), "/v2/");
}

static char *key_of(const json_t *entry)
{
    return xasprintf("%s %s", json_text(entry, "path"), json_text(entry, "object"));
}

static char *name_of(const char *object)
{
    char *name = xstrdup(object);

    for (char *dot = name; (dot = strchr(dot, '.'));)
        *dot = '_';
    return name;
}

/*
 * A child's link to its parent. `query` is NULL if the path names the parent, and `embedded` if no
 * field of the parent could hold the list.
 */
struct link {
    const char *stream, *query, *field, *embedded;
    const json_t *known; /* the same link in the known table; or NULL */
};

static json_t *parent_entry(const struct draft *draft, const struct link *link, json_t *columns)
{
    const json_t *embeds = json_object_get(json_object_get(draft->origins, link->stream), "embeds");
    const json_t *optional = link->embedded ? json_object_get(embeds, link->embedded) : NULL;
    /* For a new stream this is a guess: external_accounts is optional, yet needs no expansion. */
    bool needs_expand =
        optional &&
        json_is_true(link->known ? json_object_get(link->known, "needs_expand") : optional);
    bool adds_field = !json_object_get(columns, link->field);

    if (adds_field)
        json_object_set_new(columns, link->field, json_string("string"));
    return json_pack("{ss ss* ss so* ss* so*}", "stream", link->stream, "query", link->query,
                     "field", link->field, "add_field", adds_field ? json_true() : NULL, "embedded",
                     optional ? link->embedded : NULL, "needs_expand",
                     needs_expand ? json_true() : NULL);
}

static void keep(struct draft *draft, json_t *stream)
{
    json_t *name = json_object_get(stream, "name");

    json_object_set(draft->streams, json_string_value(name), stream);
    if (!json_object_get(draft->listed, json_text(stream, "object")))
        json_object_set(draft->listed, json_text(stream, "object"), name);
    if (!json_object_get(stream, "parent"))
        json_object_set(draft->tops, json_text(stream, "path"), name);
}

static void add_stream(struct draft *draft, const char *name, json_t *list, const struct link *link)
{
    json_t *columns = json_copy(json_object_get(list, "columns"));
    const char *created = json_text(columns, "created");
    bool is_dated = text_equal(created, is_v2(list) ? "string" : "integer");
    json_t *parent = link->stream ? parent_entry(draft, link, columns) : NULL;
    AUTO_JSON json_t *stream =
        json_pack("{ss ss ss so* sO* so* ss* so sO*}", "name", name, "object",
                  json_text(list, "object"), "path", json_text(list, "path"), "parent", parent,
                  "created_filter", json_object_get(list, "created_filter"), "paginated",
                  json_flag_or(list, "paginated", false) ? NULL : json_false(), "created_field",
                  is_dated ? "created" : NULL, "columns", columns, "references",
                  json_object_get(list, "references"));

    json_object_set(draft->origins, name, list);
    json_object_set_new(list, "used", json_true());
    keep(draft, stream);
}

/* False if the stream is already added, is not in the description, or must wait for its parent. */
static bool add_known(struct draft *draft, json_t *stream)
{
    const json_t *parent = json_object_get(stream, "parent");
    struct link link = {json_text(parent, "stream"), json_text(parent, "query"),
                        json_text(parent, "field"), json_text(parent, "embedded"), parent};
    AUTO_FREE char *key = key_of(stream);
    json_t *list = json_object_get(draft->lists, key);

    if (json_object_get(draft->streams, json_text(stream, "name")) ||
        (link.stream && !json_object_get(draft->streams, link.stream)))
        return false;
    if (list)
        add_stream(draft, json_text(stream, "name"), list, &link);
    else if (!draft->covers[is_v2(stream)])
        keep(draft, stream);
    else
        return false;
    return true;
}

/* Finds the top-level stream that a list's variable or its one required parameter stands for. */
static bool find_link(const struct draft *draft, const json_t *list, struct link *link)
{
    const char *path = json_text(list, "path"), *variable = strstr(path, "/{id}");
    const json_t *required = json_object_get(list, "required");

    if (json_array_size(required) + (variable != NULL) != 1)
        return false;
    if (variable) {
        AUTO_FREE char *above = xstrndup(path, (size_t)(variable - path));

        link->stream = json_text(draft->tops, above);
        link->embedded = strrchr(path, '/') + 1;
    } else {
        link->query = json_string_value(json_array_get(required, 0));
        link->stream = json_string_value(
            references_named_by(draft->listed, json_text(list, "object"), link->query));
    }
    const json_t *parent = link->stream ? json_object_get(draft->streams, link->stream) : NULL;

    if (!parent || json_object_get(parent, "parent") || is_v2(parent) != is_v2(list))
        return false;

    const char *dot = strrchr(json_text(parent, "object"), '.');

    link->field = link->query ? link->query : dot ? dot + 1 : json_text(parent, "object");
    return *link->field && *link->field != '_' && !text_equal(link->field, "id");
}

static bool needs_parent(const json_t *list)
{
    return strchr(json_text(list, "path"), '{') ||
           json_array_size(json_object_get(list, "required"));
}

/* Returns why the list cannot be a stream, or NULL once it is added. */
static const char *add_new(struct draft *draft, json_t *list)
{
    AUTO_FREE char *name = name_of(json_text(list, "object"));
    struct link link = {0};

    if (json_object_get(draft->listed, json_text(list, "object")))
        return "another stream has its objects";
    if (json_object_get(draft->streams, name))
        return "another stream has its name";
    if (json_flag_or(list, "deprecated", false))
        return "it is deprecated";
    if (needs_parent(list) && !find_link(draft, list, &link))
        return "its list needs a parameter that no top-level stream provides";
    add_stream(draft, name, list, &link);
    return NULL;
}

static void add_all_new(struct draft *draft, bool children)
{
    const char *key;
    json_t *list;

    json_object_foreach (draft->lists, key, list) {
        if (json_object_get(list, "used") || needs_parent(list) != children)
            continue;

        const char *reason = add_new(draft, list);

        if (reason)
            json_object_set_new(draft->left_out, json_text(list, "path"), json_string(reason));
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(json_text(*(json_t *const *)a, "name"), json_text(*(json_t *const *)b, "name"));
}

static json_t *sorted(json_t *streams)
{
    AUTO_FREE json_t **all = xcalloc(json_object_size(streams), sizeof(json_t *));
    json_t *array = json_array(), *stream;
    const char *name;
    size_t count = 0;

    json_object_foreach (streams, name, stream)
        all[count++] = stream;
    qsort(all, count, sizeof(json_t *), by_name);
    for (size_t i = 0; i < count; i++)
        json_array_append(array, all[i]);
    return array;
}

json_t *derive_table(const char *path, const json_t *known, struct error *error)
{
    AUTO_JSON json_t *description = openapi_read(path, error);

    if (!description)
        return NULL;

    AUTO_JSON json_t *indexes = json_object();
    struct draft draft = {.lists = json_child(indexes, "lists"),
                          .streams = json_child(indexes, "streams"),
                          .origins = json_child(indexes, "origins"),
                          .listed = json_child(indexes, "listed"),
                          .tops = json_child(indexes, "tops"),
                          .left_out = json_object_get(description, "left_out")};
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(description, "lists"), i, each) {
        AUTO_FREE char *key = key_of(each);

        json_object_set(draft.lists, key, each);
        draft.covers[is_v2(each)] = true;
    }
    for (bool grew = true; grew;) {
        grew = false;
        json_array_foreach (json_object_get(known, "streams"), i, each)
            grew |= add_known(&draft, each);
    }
    add_all_new(&draft, false);
    add_all_new(&draft, true);
    return json_pack("{ss so sO}", "api_version", json_text(description, "version"), "streams",
                     sorted(draft.streams), "left_out", draft.left_out);
}
