#include "ctl/address.h"

#include "common/file.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/url.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/*
 * A socket in a folder that the user may not enter counts as present, so that the error says why.
 */
static bool may_exist(const char *path)
{
    return access(path, F_OK) == 0 || errno == EACCES;
}

static char *default_socket(void)
{
    const char *chosen = getenv("SYNCD_DATA_DIR");

    /* No other is tried, since a command must not reach a daemon that was not meant. */
    if (chosen && *chosen)
        return xasprintf("%s/" SOCKET_NAME, chosen);

    AUTO_FREE char *folder = paths_default_data_dir();
    AUTO_FREE char *own = folder ? xasprintf("%s/" SOCKET_NAME, folder) : NULL;

    return xstrdup(own && (access(own, F_OK) == 0 || !may_exist(SYSTEM_SOCKET)) ? own
                                                                                : SYSTEM_SOCKET);
}

static bool use_socket(struct client *client, const char *path, struct error *error)
{
    const size_t longest = sizeof((struct sockaddr_un){0}.sun_path) - 1;

    client->address = path ? xstrdup(path) : default_socket();
    return (*client->address && strlen(client->address) <= longest) ||
           error_usage(error, "the socket's path must have 1 to %zu bytes: \"%s\"", longest,
                       client->address);
}

/* No message quotes the URL, which may hold a password. */
static bool check_url(const char *text, struct error *error)
{
    CURLU *url = must_allocate(curl_url());
    bool parsed = curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) == CURLUE_OK;
    AUTO_FREE char *scheme = url_part(text, CURLUPART_SCHEME);
    bool is_plain = text_equal(scheme, "http");

    curl_url_cleanup(url);
    if (!parsed || strpbrk(text, "?#") || !(is_plain || text_equal(scheme, "https")))
        return error_usage(error, "--url must be like https://HOST:PORT, with no user or query");
    return !is_plain || url_is_loopback(text) ||
           error_usage(error,
                       "--url must be https: a token may travel unencrypted only on loopback");
}

static bool read_token(struct client *client, const char *path, struct error *error)
{
    AUTO_FREE char *text = path ? file_read_text(path, error) : xstrdup(getenv("SYNCD_TOKEN"));

    if (path && !text)
        return false;
    client->token = xstrdup(text ? text_trim(text) : "");
    for (const char *at = client->token; *at; at++)
        if (!isgraph((unsigned char)*at))
            return error_usage(error, "%s must hold the token alone, as one word of ASCII",
                               path ? path : "SYNCD_TOKEN");
    if (*client->token)
        return true;
    error_usage(error, "--url needs a token");
    return error_hint(error, "set SYNCD_TOKEN, or name a file that holds it with --token-file");
}

static bool use_url(struct client *client, const struct invocation *invocation, struct error *error)
{
    const char *url = flag_value(invocation, "url");
    size_t size = strlen(url);

    client->address = xstrndup(url, size - (size && url[size - 1] == '/'));
    client->ca_file = flag_value(invocation, "ca-file");
    return check_url(url, error) && read_token(client, flag_value(invocation, "token-file"), error);
}

bool address_find(struct client *client, const struct invocation *invocation, struct error *error)
{
    bool by_flag = flag_given(invocation, "url") || flag_given(invocation, "socket");
    const char *url = (by_flag ? flag_given : flag_value)(invocation, "url");
    const char *socket = (by_flag ? flag_given : flag_value)(invocation, "socket");

    if (url && socket)
        return error_usage(error, "%s name two daemons; leave one out",
                           by_flag ? "--url and --socket" : "SYNCD_URL and SYNCD_SOCKET");
    if (url)
        return use_url(client, invocation, error);
    if (flag_given(invocation, "token-file") || flag_given(invocation, "ca-file"))
        return error_usage(error, "--token-file and --ca-file need --url");
    return use_socket(client, socket, error);
}

void address_free(struct client *client)
{
    free(client->address);
    free(client->token);
}
