#include "pipeline/allow_list.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/addresses.h"

/* The first key with this mark that is not the same in both configs, or NULL. */
static const char *differ_in(const char *mark, json_t *properties, const json_t *one,
                             const json_t *other)
{
    const char *key;
    json_t *property;

    json_object_foreach (properties, key, property)
        if (json_object_get(property, mark) && json_differ_at(one, other, key))
            return key;
    return NULL;
}

static bool share_a_secret(json_t *properties, const json_t *one, const json_t *other)
{
    const char *key;
    json_t *property;

    json_object_foreach (properties, key, property)
        if (json_object_get(property, "x-secret") &&
            json_equal(json_object_get(one, key), json_object_get(other, key)))
            return true;
    return false;
}

/* The key by which a stored secret would go to a server that someone else vouches for, or NULL. */
static const char *new_trust(json_t *properties, const json_t *old, const json_t *new,
                             const json_t *stored)
{
    if (share_a_secret(properties, old, new))
        return differ_in("x-trust", properties, old, new);
    return share_a_secret(properties, stored, new) ? differ_in("x-trust", properties, stored, new)
                                                   : NULL;
}

static bool is_allowed(const json_t *allowed, const json_t *property, const json_t *value)
{
    AUTO_FREE char *place = xstrdup(json_string_value(value));

    /* Secrets are trimmed before they are used, and nothing else is. */
    return json_equal(value, json_object_get(property, "default")) ||
           (place &&
            places_include(allowed, json_text(property, "x-place"),
                           json_object_get(property, "x-secret") ? text_trim(place) : place));
}

static bool refuse(const char *path, const char *type, const char *key, const char *problem,
                   const char *other_remedy, struct error *error)
{
    AUTO_FREE char *field =
        xasprintf("%s%s%s%s%s", path, *path ? "." : "", type, *key ? "." : "", key);

    error_invalid(error, field, "%s", problem);
    text_copy(error->code, sizeof error->code, "not_allowed");
    return error_hint(error, "make the change over the daemon's socket%s", other_remedy);
}

bool allow_change(const json_t *allowed, const json_t *before, const json_t *after,
                  const json_t *credential, const char *path, struct error *error)
{
    const char *type = json_text_or(after, "type", ""), *key;
    const json_t *old = json_object_get(before, type), *new = json_object_get(after, type);
    const json_t *stored = json_object_get(credential, type);

    /* With no config there is no place, and validation will say what is missing. */
    if (!allowed || !new || json_equal(old, new))
        return true;

    /* A program on one side may have the name of a built-in connector of the other. */
    enum side side = text_equal(path, "source") ? SIDE_SOURCE : SIDE_DESTINATION;
    const struct connector *connector =
        *path ? resolve_connector(side, type, error) : resolve_either(type, error);
    AUTO_JSON json_t *schema = connector ? connector_config_schema(connector) : NULL;
    json_t *properties = json_object_get(schema, "properties"), *property;

    if (!json_flag_or(schema, "x-remote", false))
        return connector && refuse(path, type, "", "cannot be set up over TCP", "", error);
    if ((key = new_trust(properties, old, new, stored)))
        return refuse(path, type, key, "cannot be chosen over TCP for a secret that is stored",
                      ", or give a new secret with it", error);
    if (!differ_in("x-place", properties, old, new) && !differ_in("x-secret", properties, old, new))
        return true;
    if (differ_in("x-secret", properties, stored, new))
        stored = NULL;
    json_object_foreach (properties, key, property) {
        const json_t *value = json_object_get(new, key);

        if (value && json_object_get(property, "x-place") &&
            !json_equal(value, json_object_get(stored, key)) &&
            !is_allowed(allowed, property, value))
            return refuse(path, type, key,
                          "names a server or a file that is not on the daemon's allow list",
                          ", or add the place to its --allow", error);
    }
    return true;
}
