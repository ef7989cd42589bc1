#include "cmd/listeners.h"

#include "common/json.h"
#include "common/text.h"
#include "http/clients.h"
#include "http/listen.h"
#include "pipeline/addresses.h"

#include <string.h>

static bool add_entries(json_t *allowed, const char *list, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(list);

    for (char *rest = copy; rest;) {
        const char *entry = text_trim(strsep(&rest, ",\n"));

        if (!*entry)
            continue;
        /* The error does not quote the entry, which may hold a password by mistake. */
        if (!addresses_validate_entry(entry, error))
            return error_prefix(error, "--allow, entry %zu", json_array_size(allowed) + 1);
        json_array_append_new(allowed, json_lossy_string(entry));
    }
    return true;
}

static bool covers_file(const json_t *allowed, const char *path)
{
    AUTO_FREE char *here = realpath(".", NULL);
    AUTO_FREE char *absolute = xasprintf("%s/%s", *path == '/' || !here ? "" : here, path);

    return addresses_include(allowed, "file", absolute);
}

static bool read_allow_list(struct access *access, const struct invocation *invocation,
                            const struct store_location *store, struct error *error)
{
    const json_t *given = json_object_get(invocation->given, "allow");
    const char *const own[] = {store->folder,
                               store->key_file,
                               access->token_file,
                               access->key_file,
                               flag_value(invocation, "config"),
                               flag_value(invocation, "pipelines")};

    access->allowed = json_array();
    if (!given && !add_entries(access->allowed, flag_value(invocation, "allow"), error))
        return false;
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!add_entries(access->allowed, json_string_value(json_array_get(given, i)), error))
            return false;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i] && covers_file(access->allowed, own[i])) {
            error_usage(error, "--allow covers the daemon's own %s", own[i]);
            return error_hint(error, "allow a folder that is only for copies");
        }
    return true;
}

static bool check_api_address(const struct listeners *listeners, struct error *error)
{
    bool loopback;

    if (!listen_check_tcp(listeners->api_address, &loopback, error))
        return error_prefix(error, "--listen");
    if (!listeners->access.token_file) {
        error_usage(error, "--listen needs --token-file");
        return error_hint(error, "write a line NAME ROLE TOKEN for each caller; see syncd(8)");
    }
    if (loopback || listeners->access.certificate_file)
        return true;
    error_usage(error, "--listen needs TLS on %s, which is not loopback", listeners->api_address);
    return error_hint(error, "give --tls-cert and --tls-key, or listen on 127.0.0.1");
}

bool listeners_configure(struct listeners *listeners, const struct invocation *invocation,
                         const struct store_location *store, struct error *error)
{
    const char *certificate = flag_value(invocation, "tls-cert");
    const char *key = flag_value(invocation, "tls-key");
    struct access *access = &listeners->access;
    bool loopback;

    *listeners = (struct listeners){
        .api_address = flag_value(invocation, "listen"),
        .webhook_address = flag_value(invocation, "webhook-listen"),
        .probe_address = flag_value(invocation, "probe-listen"),
        .most_clients = USUAL_MOST_CLIENTS,
        .access = {flag_value(invocation, "token-file"), certificate, key ? key : certificate},
    };
    if (key && !certificate)
        return error_usage(error, "--tls-key needs --tls-cert");
    if (listeners->webhook_address &&
        !listen_check_tcp(listeners->webhook_address, &loopback, error))
        return error_prefix(error, "--webhook-listen");
    if (listeners->probe_address && !listen_check_tcp(listeners->probe_address, &loopback, error))
        return error_prefix(error, "--probe-listen");
    return (!listeners->api_address || check_api_address(listeners, error)) &&
           flag_integer(invocation, "clients", 2, 10000, &listeners->most_clients, error) &&
           read_allow_list(access, invocation, store, error) && access_load_tokens(access, error) &&
           access_load_certificate(access, error);
}

static bool open_one(struct api *api, enum listener listener, const char *flag, const char *address,
                     struct error *error)
{
    if (!address)
        return true;

    int socket = listen_tcp(address, error);

    if (socket < 0)
        return error_prefix(error, "%s", flag);
    api_serve(api, listener, socket);
    return true;
}

bool listeners_open(const struct listeners *listeners, struct api *api, struct error *error)
{
    return open_one(api, LISTENER_REMOTE, "--listen", listeners->api_address, error) &&
           open_one(api, LISTENER_WEBHOOKS, "--webhook-listen", listeners->webhook_address,
                    error) &&
           open_one(api, LISTENER_PROBES, "--probe-listen", listeners->probe_address, error);
}

void listeners_reload(struct listeners *listeners)
{
    struct access *access = &listeners->access;
    struct error error;

    /* The two are loaded separately, so that a bad certificate cannot keep a revoked token alive.
     */
    if (!access_load_tokens(access, &error))
        log_write(LOG_ERROR, NULL, "the tokens stay as they were: %s", error.message);
    if (!access_load_certificate(access, &error))
        log_write(LOG_ERROR, NULL, "the certificate stays as it was: %s", error.message);
    log_write(LOG_INFO, json_pack("{si}", "tokens", (int)access->tokens.count), "reloaded");
}
