#include "engine/secrets.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"

#include <string.h>

/*
 * Keeps the user, host and database of a URL. Anything that is not plainly a URL is hidden whole.
 */
static json_t *redact_url(const char *url)
{
    const char *scheme_end = strstr(url, "://");

    if (!scheme_end || memchr(url, '=', (size_t)(scheme_end - url)))
        return json_string(REDACTED);

    const char *user = scheme_end + 3, *at = strrchr(user, '@'), *query = strchr(user, '?');

    if (at && query && query < at)
        return json_string(REDACTED);

    const char *host = at ? at : user, *colon = at ? memchr(user, ':', (size_t)(at - user)) : NULL;

    /* Parameters that follow "&" or ";" where "?" belongs. */
    if (memchr(user, '=', strcspn(user, ":?")) || memchr(host, '=', strcspn(host, "?")))
        return json_string(REDACTED);

    bool secret_query = query && (strcasestr(query, "password") || strchr(query, '%'));

    return json_sprintf("%.*s%s%.*s%s", (int)((colon ? colon : host) - url), url,
                        colon ? ":" REDACTED : "",
                        secret_query ? (int)(query - host) : (int)strlen(host), host,
                        secret_query ? "?" REDACTED : "");
}

/* How `value` is shown. A key that the schema does not describe is taken for a secret. */
static json_t *shown_as(const json_t *schema, const char *key, json_t *value)
{
    const json_t *property = json_object_get(json_object_get(schema, "properties"), key);

    if (text_equal(json_text(property, "x-secret"), "url") && json_is_string(value))
        return redact_url(json_string_value(value));
    if (text_equal(key, "credential_id") || (property && !json_object_get(property, "x-secret")))
        return json_incref(value);
    return json_string(REDACTED);
}

/* Where a document may have {"type": T, T: config}: on each side, or at the top of a credential. */
enum { HOLDER_CREDENTIAL = SIDE_DESTINATION + 1, HOLDER_COUNT };

static const json_t *nth_holder(const json_t *document, size_t n)
{
    return n == HOLDER_CREDENTIAL ? document : json_object_get(document, side_name((enum side)n));
}

static json_t *config_of(const json_t *holder)
{
    return json_object_get(holder, json_text_or(holder, "type", ""));
}

/* A program on one side may have the name of a built-in connector of the other. */
static const json_t *schema_of(const json_t *holder, size_t n)
{
    const char *type = json_text(holder, "type");
    struct error unknown;

    if (!config_of(holder))
        return NULL;

    const struct connector *connector = n == HOLDER_CREDENTIAL
                                            ? resolve_either(type, &unknown)
                                            : resolve_connector((enum side)n, type, &unknown);

    return connector ? connector_shared_schema(connector) : NULL;
}

json_t *secrets_redact(const json_t *document)
{
    json_t *copy = json_deep_copy(document), *value;
    const char *key;

    for (size_t i = 0; i < HOLDER_COUNT; i++) {
        const json_t *schema = schema_of(nth_holder(copy, i), i);
        json_t *config = config_of(nth_holder(copy, i));

        json_object_foreach (config, key, value)
            json_object_set_new(config, key, shown_as(schema, key, value));
    }
    return copy;
}

bool secrets_restore(json_t *edited, const json_t *stored, struct error *error)
{
    const char *key;
    json_t *value;

    for (size_t i = 0; i < HOLDER_COUNT; i++) {
        const json_t *holder = nth_holder(edited, i);
        const char *type = json_text_or(holder, "type", "");
        const json_t *schema = schema_of(holder, i);

        json_object_foreach (config_of(holder), key, value) {
            json_t *before = json_object_get(json_object_get(nth_holder(stored, i), type), key);
            AUTO_JSON json_t *shown = before ? shown_as(schema, key, before) : NULL;

            if (json_equal(shown, value)) {
                json_object_set_new(config_of(holder), key, json_deep_copy(before));
            } else if (json_is_string(value) && strstr(json_string_value(value), REDACTED)) {
                AUTO_FREE char *field =
                    i == HOLDER_CREDENTIAL
                        ? xasprintf("%s.%s", type, key)
                        : xasprintf("%s.%s.%s", side_name((enum side)i), type, key);

                error_invalid(error, field, "holds " REDACTED " in place of a secret");
                return error_hint(error, "give the whole value, or send it back exactly as shown");
            }
        }
    }
    return true;
}

enum side control_side(const json_t *control)
{
    return text_equal(json_text(control, "control_type"), "source_config") ? SIDE_SOURCE
                                                                           : SIDE_DESTINATION;
}

json_t *control_config(const json_t *control)
{
    return json_object_get(control, json_text_or(control, "control_type", ""));
}

json_t *control_redact(const json_t *control, const json_t *pipeline)
{
    enum side side = control_side(control);
    const char *kind = json_text_or(control, "control_type", "");
    const char *type = json_text_or(json_object_get(pipeline, side_name(side)), "type", "");
    AUTO_JSON json_t *whole =
        json_pack("{s{ss sO*}}", side_name(side), "type", type, type, control_config(control));
    AUTO_JSON json_t *shown = secrets_redact(whole);

    return json_pack("{ss sO*}", "control_type", kind, kind, pipeline_config(shown, side));
}
