#include "pipeline/diff.h"

#include "common/json.h"
#include "engine/secrets.h"

/* A value, and how it is shown. */
struct version {
    const json_t *real;
    json_t *shown;
};

static struct version inner(struct version outer, const char *key)
{
    return (struct version){json_object_get(outer.real, key), json_object_get(outer.shown, key)};
}

static void compare(json_t *diff, const char *path, struct version from, struct version to)
{
    if ((!from.real && !to.real) || json_equal(from.real, to.real))
        return;

    AUTO_JSON json_t *keys = json_object();
    const char *key;
    json_t *unused;

    if ((!from.shown || json_is_object(from.shown)) && (!to.shown || json_is_object(to.shown))) {
        json_object_update(keys, to.shown);
        json_object_update(keys, from.shown);
    }
    if (!json_object_size(keys))
        json_array_append_new(
            diff, json_pack("{ss sO? sO?}", "path", path, "from", from.shown, "to", to.shown));
    json_object_foreach (keys, key, unused) {
        AUTO_FREE char *deeper = xasprintf("%s%s%s", path, *path ? "." : "", key);

        compare(diff, deeper, inner(from, key), inner(to, key));
    }
}

json_t *diff_documents(const json_t *before, const json_t *after)
{
    AUTO_JSON json_t *shown_before = before ? secrets_redact(before) : NULL;
    AUTO_JSON json_t *shown_after = secrets_redact(after);
    json_t *diff = json_array();

    compare(diff, "", (struct version){before, shown_before}, (struct version){after, shown_after});

    const char *action = json_array_size(diff) ? "updated" : "unchanged";

    return json_pack("{ss so}", "action", before ? action : "created", "diff", diff);
}
