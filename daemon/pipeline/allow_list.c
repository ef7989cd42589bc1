#include "pipeline/allow_list.h"

#include "aws/rds.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/addresses.h"
#include "pipeline/document.h"

/* How two configs of one connector compare. */
struct differences {
    bool in_address, in_secret;
    bool share_a_secret;
    const char *trust_key; /* the first such key that differs, or NULL */
};

/* Such a key logs in with the daemon's own AWS identity, which counts as a stored secret. */
static bool lends_identity(const struct config_key *key)
{
    return text_equal(key->address_kind, "rds");
}

static bool uses_identity(struct config_keys keys, const json_t *config)
{
    for (const struct config_key *key = keys.items; key < keys.items + keys.count; key++)
        if (lends_identity(key) && json_object_get(config, key->name))
            return true;
    return false;
}

static struct differences compare(struct config_keys keys, const json_t *one, const json_t *other)
{
    struct differences found = {0};

    for (const struct config_key *key = keys.items; key < keys.items + keys.count; key++) {
        bool differs = json_differ_at(one, other, key->name);

        found.in_address |= differs && key->address_kind;
        found.in_secret |= differs && key->is_secret;
        found.share_a_secret |= !differs && key->is_secret && json_object_get(one, key->name);
        if (differs && key->chooses_trust && !found.trust_key)
            found.trust_key = key->name;
    }
    return found;
}

/* NULL if the value is allowed. The caller frees it. */
static char *objection(const json_t *allow_list, bool may_list, const struct config_key *key,
                       const json_t *value)
{
    AUTO_FREE char *whole =
        lends_identity(key) ? rds_url(value) : xstrdup(json_string_value(value));
    const char *kind = lends_identity(key) ? "postgres" : key->address_kind;
    /* Secrets are trimmed before they are used, and nothing else is. */
    const char *address = whole && key->is_secret ? text_trim(whole) : whole;

    if (json_equal(value, key->default_value) ||
        (address && addresses_include(allow_list, kind, address)))
        return NULL;
    return addresses_explain(allow_list, may_list, kind, address);
}

static char *field_of(const char *path, const char *type, const char *key)
{
    return xasprintf("%s%s%s%s%s", path, *path ? "." : "", type, key ? "." : "", key ?: "");
}

bool allow_list_refuse(const char *field, const char *problem, struct error *error)
{
    error_invalid(error, field, "%s", problem);
    text_copy(error->code, sizeof error->code, "not_allowed");
    return error_hint(error, "name a place that is allowed and exists, or have the daemon's "
                             "operator add yours to --allow");
}

static bool refuse(const char *path, const char *type, const char *key, const char *problem,
                   const char *other_remedy, struct error *error)
{
    AUTO_FREE char *field = field_of(path, type, key);

    allow_list_refuse(field, problem, error);
    return error_hint(error, "make the change over the daemon's socket%s", other_remedy);
}

bool allow_list_check(const json_t *allow_list, bool may_list, const json_t *before,
                      const json_t *after, const json_t *credential, const char *path,
                      struct error *error)
{
    const char *type = document_type(after);
    const json_t *old = json_object_get(before, type), *new = document_config(after);
    const json_t *stored = json_object_get(credential, type);

    /* With no config there is no address, and validation will say what is missing. */
    if (!allow_list || !new || json_equal(old, new))
        return true;

    /* A program on one side may have the name of a built-in connector of the other. */
    enum side side = text_equal(path, side_name(SIDE_SOURCE)) ? SIDE_SOURCE : SIDE_DESTINATION;
    const struct connector *connector =
        *path ? resolve_connector(side, type, error) : resolve_either(type, error);

    if (!connector)
        return false;

    AUTO_ARENA struct arena arena = {0};
    struct config_keys keys = document_config_keys(connector, &arena);
    struct differences from_old = compare(keys, old, new), from_stored = compare(keys, stored, new);
    struct differences from_secret = from_old.share_a_secret ? from_old : from_stored;

    if (!keys.is_fully_marked)
        return refuse(path, type, NULL, "cannot be set up over TCP", "", error);
    /* A stored secret must not go to a server that only the caller vouches for. */
    if (from_secret.share_a_secret && from_secret.trust_key)
        return refuse(path, type, from_secret.trust_key,
                      "cannot be chosen over TCP for a secret that is stored",
                      ", or give a new secret with it", error);
    if (uses_identity(keys, new)) {
        const json_t *vouched = uses_identity(keys, old) ? old : NULL;
        const char *trust_key = compare(keys, vouched, new).trust_key;

        if (trust_key && (!uses_identity(keys, stored) || from_stored.trust_key))
            return refuse(path, type, trust_key,
                          "cannot be chosen over TCP for the daemon's AWS identity",
                          ", or use a credential that has it", error);
    }
    if (!from_old.in_address && !from_old.in_secret)
        return true;
    for (const struct config_key *key = keys.items; key < keys.items + keys.count; key++) {
        const json_t *value = json_object_get(new, key->name);
        bool is_from_credential = !from_stored.in_secret && !json_differ_at(stored, new, key->name);

        if (!value || !key->address_kind || is_from_credential)
            continue;

        AUTO_FREE char *problem = objection(allow_list, may_list, key, value);

        if (!problem)
            continue;

        AUTO_FREE char *field = field_of(path, type, key->name);

        return addresses_check_form(key->address_kind, json_string_value(value), field, error) &&
               allow_list_refuse(field, problem, error);
    }
    return true;
}
