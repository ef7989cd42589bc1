#include "common/outbound.h"

#include "common/text.h"
#include "common/url.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* OpenSSL finds an authority in a folder only under a name such as 5ed36f99.0. */
static size_t count_hashed_names(const char *folder)
{
    DIR *listing = folder ? opendir(folder) : NULL;
    size_t count = 0;

    if (!listing)
        return 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += strspn(entry->d_name, "0123456789abcdef") == 8 && entry->d_name[8] == '.';
    closedir(listing);
    return count;
}

static size_t count_certificates(const char *bundle)
{
    FILE *file = bundle ? fopen(bundle, "re") : NULL;
    size_t count = 0;

    if (!file)
        return 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        count += text_starts_with(line, "-----BEGIN ");
    fclose(file);
    return count;
}

static enum { TRUST_BOTH, TRUST_FOLDER, TRUST_BUNDLE } system_trust;

/*
 * If libcurl has both a bundle and a folder, it parses the whole bundle for each connection, which
 * costs more than a poll. A folder is read only for the one issuer, so it is used alone if it has
 * as many authorities. Minimal images have only the bundle.
 */
static void detect_system_trust(void)
{
    CURL *easy = curl_easy_init();
    char *bundle = NULL, *folder = NULL;

    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle);
    curl_easy_getinfo(easy, CURLINFO_CAPATH, &folder);

    size_t hashed = count_hashed_names(folder);

    if (!hashed)
        system_trust = TRUST_BUNDLE;
    else if (hashed >= count_certificates(bundle))
        system_trust = TRUST_FOLDER;
    curl_easy_cleanup(easy);
}

/* libcurl itself reads neither SSL_CERT_FILE nor SSL_CERT_DIR. */
static void choose_authorities(CURL *easy)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *bundle = variable("SSL_CERT_FILE"), *folder = variable("SSL_CERT_DIR");

    pthread_once(&once, detect_system_trust);
    if (folder || system_trust == TRUST_BUNDLE)
        curl_easy_setopt(easy, CURLOPT_CAPATH, folder);
    if (bundle || (system_trust == TRUST_FOLDER && !folder))
        curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
}

/* libcurl's own sockets would stay open in a program that another thread starts. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context;
    (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

void outbound_set_url(CURL *easy, const char *url)
{
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    if (strncasecmp(url, "http:", strlen("http:")) != 0)
        choose_authorities(easy);
    /* Loopback may get secrets in the clear, so they must not pass through a proxy. */
    if (url_is_loopback(url))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
}
