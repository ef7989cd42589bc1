#include "pg/url.h"

#include "common/json.h"
#include "common/text.h"
#include "pg/parameters.h"
#include "pg/pasted.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <string.h>

/* A bare @ or / in a password would turn part of it into a host or port, which errors quote. */
static bool libpq_reads(const char *url)
{
    if ((!text_starts_with(url, "postgres://") && !text_starts_with(url, "postgresql://")) ||
        strpbrk(url, "\r\n"))
        return false;

    const char *rest = strstr(url, "//") + 2;

    if (rest[strcspn(rest, "@/")] == '@')
        rest = strchr(rest, '@') + 1;
    if (rest[strcspn(rest, "@?")] == '@')
        return false;

    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_read = options;

    PQconninfoFree(options);
    return is_read;
}

static bool check_parameters(const char *url, const char *field, struct error *error)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_sound = true;

    if (!options)
        return error_invalid(error, field, "is not a URL that libpq can read");
    for (const PQconninfoOption *option = options; is_sound && option->keyword; option++)
        is_sound = !option->val || parameter_check(option->keyword, option->val, field, error);
    PQconninfoFree(options);
    return is_sound;
}

static void add_encoded(struct buffer *url, const char *text, const char *kept)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at) || strchr(kept, *at))
            buffer_add_char(url, (char)*at);
        else
            buffer_printf(url, "%%%02X", *at);
}

/* Moves a parameter that is not empty into the URL, after `sign`. */
static void move_parameter(struct buffer *url, const char *sign, json_t *parameters,
                           const char *name)
{
    const char *value = json_text_or(parameters, name, "");

    if (*value) {
        buffer_add_text(url, sign);
        add_encoded(url, value, "");
    }
    json_object_del(parameters, name);
}

static size_t count_commas(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == ',';
    return count;
}

/* One port for several hosts, or a list of another length, stays a parameter. */
static void move_hosts(struct buffer *url, json_t *parameters)
{
    AUTO_FREE char *all_hosts = xstrdup(json_text_or(parameters, "host", ""));
    AUTO_FREE char *all_ports = xstrdup(json_text_or(parameters, "port", ""));
    char *ports = count_commas(all_hosts) == count_commas(all_ports) ? all_ports : NULL;

    json_object_del(parameters, "host");
    if (ports)
        json_object_del(parameters, "port");
    for (char *hosts = all_hosts, *host; (host = strsep(&hosts, ","));) {
        const char *port = strsep(&ports, ",");
        bool is_ipv6 = *host != '/' && strchr(host, ':');

        buffer_add_text(url, is_ipv6 ? "[" : "");
        add_encoded(url, host, is_ipv6 ? ":" : "");
        buffer_printf(url, "%s%s", is_ipv6 ? "]" : "", port && *port ? ":" : "");
        add_encoded(url, port ?: "", "");
        buffer_add_text(url, hosts ? "," : "");
    }
}

/* Changes `parameters`. */
static char *write_url(json_t *parameters, bool has_long_scheme)
{
    struct buffer url = {0};
    const char *name, *sign = "?";
    json_t *value;

    buffer_add_text(&url, has_long_scheme ? "postgresql://" : "postgres://");

    size_t start = url.size;

    move_parameter(&url, "", parameters, "user");
    move_parameter(&url, ":", parameters, "password");
    buffer_add_text(&url, url.size > start ? "@" : "");
    move_hosts(&url, parameters);
    move_parameter(&url, "/", parameters, "dbname");
    json_object_foreach (parameters, name, value) {
        buffer_printf(&url, "%s%s=", sign, name);
        add_encoded(&url, json_string_value(value), "/,");
        sign = "&";
    }
    return buffer_take(&url);
}

static char *rewrite(const char *text, char **schema, const char *field, struct error *error)
{
    AUTO_JSON json_t *given = json_object();
    struct pasted pasted = {.parameters = given};
    AUTO_JSON json_t *own = pasted_read(&pasted, text, field, error)
                                ? parameters_translate(given, pasted.is_jdbc, field, error)
                                : NULL;

    if (!own)
        return NULL;

    /* JDBC takes a search path, and makes tables in its first schema. */
    const char *path = json_text_or(own, "schema", "");
    AUTO_FREE char *first = xstrndup(path, strcspn(path, ","));

    *schema = *first && !text_equal(first, "public") ? xstrdup(first) : NULL;
    json_object_del(own, "schema");
    return write_url(own, pasted.has_long_scheme);
}

char *pg_url_clean(const char *typed, char **schema, const char *field, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(typed);
    const char *text = text_unwrap(copy);

    *schema = NULL;
    if (libpq_reads(text) && check_parameters(text, field, error))
        return xstrdup(text);

    char *url = rewrite(text, schema, field, error);

    if (url && check_parameters(url, field, error))
        return url;
    free(url);
    free(*schema);
    return *schema = NULL;
}

char *pg_url_parameter(const char *url, const char *name)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    char *value = NULL;

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (text_equal(option->keyword, name))
            value = xstrdup(option->val);
    PQconninfoFree(options);
    return value;
}
