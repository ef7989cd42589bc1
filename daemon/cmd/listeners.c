#include "cmd/listeners.h"

#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "http/clients.h"
#include "http/listen.h"
#include "pipeline/addresses.h"

#include <string.h>

enum { LINK_LOOK_SECONDS = 1 };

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

static bool check_address(const char *flag, const char *address, struct error *error)
{
    bool loopback;

    return !address || listen_check_tcp(address, &loopback, error) ||
           error_prefix(error, "%s", flag);
}

/* Where the links to the tokens, the certificate and its key lead now. The caller frees it. */
static char *link_targets(const struct access *access)
{
    const char *const paths[] = {access->token_file, access->certificate_file, access->key_file};
    struct buffer targets = {0};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_FREE char *target = paths[i] ? realpath(paths[i], NULL) : NULL;

        /* A file that is only missing for a moment has not moved. */
        if (paths[i] && !target) {
            buffer_free(&targets);
            return NULL;
        }
        buffer_printf(&targets, "%s\n", target ?: "");
    }
    return buffer_take(&targets);
}

void listeners_configure(struct listeners *listeners, const struct invocation *invocation,
                         const struct store_location *store, struct mistakes *mistakes)
{
    const char *certificate = flag_value(invocation, "tls-cert");
    const char *key = flag_value(invocation, "tls-key");
    struct access *access = &listeners->access;
    struct error error;

    *listeners = (struct listeners){
        .api_address = flag_value(invocation, "listen"),
        .webhook_address = flag_value(invocation, "webhook-listen"),
        .probe_address = flag_value(invocation, "probe-listen"),
        .most_clients = USUAL_MOST_CLIENTS,
        .access = {flag_value(invocation, "token-file"), certificate, key ? key : certificate},
    };
    listeners->link_targets = link_targets(access);
    mistakes_note(mistakes,
                  !key || certificate || error_usage(&error, "--tls-key needs --tls-cert"), &error);
    mistakes_note(mistakes, check_address("--webhook-listen", listeners->webhook_address, &error),
                  &error);
    mistakes_note(mistakes, check_address("--probe-listen", listeners->probe_address, &error),
                  &error);
    mistakes_note(mistakes, !listeners->api_address || check_api_address(listeners, &error),
                  &error);
    mistakes_note(mistakes,
                  flag_integer(invocation, "clients", 2, 10000, &listeners->most_clients, &error),
                  &error);
    mistakes_note(mistakes, read_allow_list(access, invocation, store, &error), &error);
    mistakes_note(mistakes, access_load_tokens(access, &error), &error);
    mistakes_note(mistakes, access_load_certificate(access, &error), &error);
}

void listeners_release(struct listeners *listeners)
{
    if (listeners->link_timer)
        event_free(listeners->link_timer);
    free(listeners->link_targets);
    access_release(&listeners->access);
}

/*
 * Kubernetes and certbot rotate a file by swapping a link to it, so the new one is whole. A file
 * that is edited in place waits for SIGHUP, since half of a token's line could lack its selector.
 */
EVENT_CALLBACK(look_at_links)
{
    struct listeners *listeners = context;
    AUTO_FREE char *targets = link_targets(&listeners->access);

    if (targets && !text_equal(targets, listeners->link_targets)) {
        free(listeners->link_targets);
        listeners->link_targets = xstrdup(targets);
        listeners_reload(listeners);
    }
    timer_start(listeners->link_timer, LINK_LOOK_SECONDS);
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

bool listeners_open(struct listeners *listeners, struct event_base *loop, struct api *api,
                    struct error *error)
{
    if (listeners->api_address) {
        listeners->link_timer = must_allocate(evtimer_new(loop, look_at_links, listeners));
        timer_start(listeners->link_timer, LINK_LOOK_SECONDS);
    }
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
