#include "pipeline/addresses.h"

#include "common/buffer.h"
#include "common/text.h"
#include "export/s3.h"
#include "pg/url.h"

#include <curl/curl.h>
#include <libpq-fe.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_LISTING = 360 }; /* bytes of entries, which leaves room in an error's message */

/* libpq's parameters that name neither a server nor a file. A parameter in no list is refused. */
static const char harmless_parameters[] =
    " user password dbname host port sslmode sslsni channel_binding gssencmode application_name"
    " options client_encoding connect_timeout keepalives keepalives_idle keepalives_interval"
    " keepalives_count tcp_user_timeout target_session_attrs ";
static const char file_parameters[] = " sslrootcert sslcert sslkey sslcrl sslcrldir passfile ";

/* "/a/b" is within "/a" and "/a/", and "/ab" is not. */
static bool is_within(const char *outer, const char *inner)
{
    if (!outer || !inner)
        return false;

    size_t size = strlen(outer);

    size -= size && outer[size - 1] == '/';
    return strncmp(outer, inner, size) == 0 && (!inner[size] || inner[size] == '/');
}

/* "scheme://host:port/path", or NULL if it has a user, or a path that a server may read as "..". */
static char *normal_url(const char *text)
{
    static const CURLUPart wanted[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT,
                                       CURLUPART_PATH};
    CURLU *url = must_allocate(curl_url());
    char *parts[COUNT_OF(wanted)] = {0}, *normal = NULL;
    bool sound = curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) == CURLUE_OK;

    for (size_t i = 0; sound && i < COUNT_OF(wanted); i++)
        sound = curl_url_get(url, wanted[i], &parts[i], CURLU_DEFAULT_PORT) == CURLUE_OK;
    if (sound && text_starts_with(parts[0], "http") && !strpbrk(parts[3], "%\\;")) {
        for (char *at = parts[1]; *at; at++)
            *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
        normal = xasprintf("%s://%s:%s%s", parts[0], parts[1], parts[2], parts[3]);
    }
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        curl_free(parts[i]);
    curl_url_cleanup(url);
    return normal;
}

/* With links and dots resolved. Its last part need not exist. NULL if it leads nowhere. */
static char *normal_path(const char *path)
{
    struct stat found;

    if (*path != '/')
        return NULL;
    if (lstat(path, &found) == 0)
        return realpath(path, NULL);

    const char *name = strrchr(path, '/');
    AUTO_FREE char *folder = xstrndup(path, (size_t)(name - path) + 1);
    AUTO_FREE char *resolved = realpath(folder, NULL);

    return resolved ? xasprintf("%s%s", resolved, name) : NULL;
}

static bool any_contains(const json_t *entries, char *(*normal)(const char *), const char *address)
{
    AUTO_FREE char *inner = normal(address);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        AUTO_FREE char *outer = normal(json_string_value(json_array_get(entries, i)));

        if (is_within(outer, inner))
            return true;
    }
    return false;
}

/* A ".." may follow only a folder within the entries, or the answer would tell that one exists. */
static bool includes_file(const json_t *entries, const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "/../")); dots++) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(dots - path) + 1);

        if (!any_contains(entries, normal_path, folder))
            return false;
    }
    return any_contains(entries, normal_path, path);
}

static PQconninfoOption *parse_postgres(const char *url)
{
    return text_starts_with(url, "postgres://") || text_starts_with(url, "postgresql://")
               ? PQconninfoParse(url, NULL)
               : NULL;
}

/* "" if it is not set. */
static const char *parameter(const PQconninfoOption *options, const char *name)
{
    for (; options && options->keyword; options++)
        if (options->val && text_equal(options->keyword, name))
            return options->val;
    return "";
}

static const char *port_or_default(const char *port)
{
    return port && *port ? port : "5432";
}

static bool has_server(const json_t *entries, const char *host, const char *port, const char *name)
{
    bool found = false;

    for (size_t i = 0; *host && !found && i < json_array_size(entries); i++) {
        PQconninfoOption *entry = parse_postgres(json_string_value(json_array_get(entries, i)));
        const char *only = parameter(entry, "dbname");

        found = (*host == '/' ? strcmp : strcasecmp)(parameter(entry, "host"), host) == 0 &&
                text_equal(port_or_default(parameter(entry, "port")), port_or_default(port)) &&
                (!*only || text_equal(only, name));
        PQconninfoFree(entry);
    }
    return found;
}

/* The first parameter that is not harmless and names no file within the entries, or NULL. */
static const char *refused_parameter(const json_t *entries, const PQconninfoOption *options)
{
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        AUTO_FREE char *word = xasprintf(" %s ", option->keyword);
        bool trusts_system =
            text_equal(option->keyword, "sslrootcert") && text_equal(option->val, "system");

        if (option->val && !strstr(harmless_parameters, word) && !trusts_system &&
            !(strstr(file_parameters, word) && includes_file(entries, option->val)))
            return option->keyword;
    }
    return NULL;
}

static bool includes_postgres(const json_t *entries, const char *url)
{
    PQconninfoOption *options = parse_postgres(url);
    AUTO_FREE char *hosts = xstrdup(parameter(options, "host"));
    AUTO_FREE char *ports = xstrdup(parameter(options, "port"));
    bool one_port = !strchr(ports, ','), included = options;

    for (char *host = hosts, *port = ports; included && host;)
        included = has_server(entries, strsep(&host, ","), one_port ? port : strsep(&port, ","),
                              parameter(options, "dbname"));
    included = included && !refused_parameter(entries, options);
    PQconninfoFree(options);
    return included;
}

bool addresses_include(const json_t *entries, const char *kind, const char *address)
{
    if (text_equal(kind, "url"))
        return any_contains(entries, normal_url, address);
    if (text_equal(kind, "file"))
        return includes_file(entries, address);
    if (text_equal(kind, "s3"))
        return any_contains(entries, s3_normal_address, address);
    return text_equal(kind, "postgres") && includes_postgres(entries, address);
}

/* Whether the path leads into an entry, and there to a folder that is missing. */
static bool lacks_folder(const json_t *entries, const char *path)
{
    AUTO_FREE char *ancestor = xstrdup(path);
    struct stat found;

    /* With "..", the answer would depend on a folder outside the entries. */
    if (strstr(path, "/../"))
        return false;
    for (char *slash; lstat(ancestor, &found) != 0 && (slash = strrchr(ancestor, '/'));)
        *slash = '\0';
    return any_contains(entries, normal_path, *ancestor ? ancestor : "/");
}

/* What is wrong with the address other than where it is, or NULL. The caller frees it. */
static char *fault_of(const json_t *entries, const char *kind, const char *address)
{
    if (text_equal(kind, "file") && *address != '/')
        return xstrdup("must be an absolute path");
    if (text_equal(kind, "file") && lacks_folder(entries, address))
        return xstrdup("is in a folder that does not exist on the daemon's machine");
    if (text_equal(kind, "url")) {
        AUTO_FREE char *url = normal_url(address);

        return url ? NULL
                   : xstrdup("must be an http or https URL, with no user name, and with no %, ; "
                             "or backslash in its path");
    }

    PQconninfoOption *options = text_equal(kind, "postgres") ? parse_postgres(address) : NULL;
    const char *name = refused_parameter(entries, options);
    char *fault =
        name ? xasprintf("has the parameter %s, which the daemon's allow list does not cover", name)
             : NULL;

    PQconninfoFree(options);
    return fault;
}

static const char *kind_of_entry(const char *entry)
{
    if (text_starts_with(entry, "postgres"))
        return "postgres";
    return *entry == '/' ? "file" : text_starts_with(entry, "s3:") ? "s3" : "url";
}

static void list_entries(const json_t *entries, const char *kind, struct buffer *text)
{
    size_t listed = 0, others = 0;

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));

        if (!text_equal(kind_of_entry(entry), kind))
            continue;
        /* An "@" may follow a password. */
        if (text->size + strlen(entry) > LONGEST_LISTING || (*entry != '/' && strchr(entry, '@')))
            others++;
        else
            buffer_printf(text, "%s%s", listed++ ? ", " : ". The daemon allows ", entry);
    }
    if (listed && others)
        buffer_printf(text, " and %zu more", others);
    if (!listed && !others)
        buffer_printf(text, ". The daemon allows no %s",
                      text_equal(kind, "file")       ? "folder"
                      : text_equal(kind, "s3")       ? "bucket"
                      : text_equal(kind, "postgres") ? "Postgres server"
                                                     : "URL but the default");
}

char *addresses_explain(const json_t *entries, bool may_list, const char *kind, const char *address)
{
    AUTO_FREE char *fault = address ? fault_of(entries, kind, address) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_text(&text, fault ?: "is not on the daemon's allow list");
    if (may_list)
        list_entries(entries, kind, &text);
    return xstrdup(text.data);
}

bool addresses_validate_entry(const char *entry, struct error *error)
{
    AUTO_FREE char *path = normal_path(entry);
    AUTO_FREE char *url = normal_url(entry);
    AUTO_FREE char *bucket = s3_normal_address(entry);
    PQconninfoOption *options = parse_postgres(entry);
    bool server = *parameter(options, "host") && !*parameter(options, "user");

    PQconninfoFree(options);
    if (path || ((url || bucket || server) && !strpbrk(entry, "?#*")))
        return true;
    error_set(error, ERROR_INVALID, "usage", "is neither a URL nor an existing absolute path");
    return error_hint(error,
                      "write https://host/path, postgres://host:5432/database, "
                      "s3://bucket/prefix or /folder, with no user, password, query or wildcard");
}

bool addresses_check_form(const char *kind, const char *address, const char *field,
                          struct error *error)
{
    if (!address || !text_equal(kind, "postgres"))
        return true;

    AUTO_FREE char *schema = NULL;
    AUTO_FREE char *url = pg_url_clean(address, &schema, field, error);

    return url != NULL;
}
