#include "connectors/exec/mask.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/connector.h"

#include <curl/curl.h>
#include <string.h>

/* Hiding less than this would hide parts of ordinary words. */
enum { SHORTEST_SECRET = 4 };

/* Adds the text both plain and as escaped inside JSON. */
static void add_text(json_t *mask, const char *text)
{
    AUTO_JSON json_t *string = json_lossy_string(text);
    static char *(*const styles[])(const json_t *value) = {json_compact, json_ascii};

    if (strlen(text) < SHORTEST_SECRET)
        return;
    json_object_set_nocheck(mask, text, json_true());
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        AUTO_FREE char *quoted = styles[i](string);

        quoted[strlen(quoted) - 1] = '\0';
        json_object_set(mask, quoted + 1, json_true());
    }
}

static void add_password(json_t *mask, const char *text)
{
    static const unsigned forms[] = {0, CURLU_URLDECODE};
    CURLU *url = must_allocate(curl_url());
    bool parsed = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    char *password;

    for (size_t i = 0; parsed && i < COUNT_OF(forms); i++)
        if (curl_url_get(url, CURLUPART_PASSWORD, &password, forms[i]) == CURLUE_OK) {
            add_text(mask, password);
            curl_free(password);
        }
    curl_url_cleanup(url);
}

static void add_value(json_t *mask, json_t *value)
{
    AUTO_FREE char *text = xstrdup(json_string_value(value));
    const char *key;
    json_t *inner;
    size_t i;

    if (text)
        add_password(mask, text);
    /* Logs are read by the line, so a PEM key would never be seen whole. */
    for (char *rest = text; rest;)
        add_text(mask, text_trim(strsep(&rest, "\n")));
    json_array_foreach (value, i, inner)
        add_value(mask, inner);
    json_object_foreach (value, key, inner)
        add_value(mask, inner);
}

void mask_add(json_t *mask, const json_t *schema, const json_t *config)
{
    json_t *properties = json_object_get(schema, "properties"), *value;
    bool marks = false;
    const char *key;

    json_object_foreach (properties, key, value)
        marks |= json_object_get(value, "x-secret") != NULL;
    json_object_foreach ((json_t *)config, key, value) {
        const json_t *property = json_object_get(properties, key);
        bool public = json_object_get(property, "enum") ||
                      json_equal(value, json_object_get(property, "default"));

        if (marks ? !property || json_object_get(property, "x-secret") : !public)
            add_value(mask, value);
    }
}

char *mask_apply(const json_t *mask, const char *text)
{
    AUTO_FREE bool *hidden = xcalloc(strlen(text) + 1, sizeof *hidden);
    AUTO_BUFFER struct buffer shown = {0};
    const char *secret;
    json_t *unused;

    /* Mark before replacing, since secrets may overlap. Ignore case, as escapes come in either. */
    json_object_foreach ((json_t *)mask, secret, unused)
        for (const char *at = text; (at = strcasestr(at, secret)); at++)
            memset(hidden + (at - text), true, strlen(secret));
    for (size_t i = 0; text[i]; i++) {
        if (!hidden[i])
            buffer_add_char(&shown, text[i]);
        else if (!hidden[i + 1])
            buffer_add_text(&shown, REDACTED);
    }
    return text_printable(buffer_text(&shown));
}
