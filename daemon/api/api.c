#include "api/api.h"

#include "api/body.h"
#include "api/routes.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <event2/bufferevent.h>

static const struct {
    enum evhttp_cmd_type type;
    const char *name;
} methods[] = {
    {EVHTTP_REQ_GET, "GET"},     {EVHTTP_REQ_HEAD, "GET"},      {EVHTTP_REQ_POST, "POST"},
    {EVHTTP_REQ_PUT, "PUT"},     {EVHTTP_REQ_DELETE, "DELETE"}, {EVHTTP_REQ_OPTIONS, "OPTIONS"},
    {EVHTTP_REQ_PATCH, "PATCH"},
};

static const char *method_of(const struct evhttp_request *request)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (methods[i].type == evhttp_request_get_command(request))
            return methods[i].name;
    return "";
}

static void identify_caller(struct call *call, enum listener listener)
{
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(call->request);
    const char *if_match = evhttp_find_header(headers, "If-Match");

    if (if_match)
        json_object_set_new(call->arguments, "if_match", json_lossy_string(if_match));
    if (listener == LISTENER_SOCKET) {
        struct bufferevent *channel =
            evhttp_connection_get_bufferevent(evhttp_request_get_connection(call->request));
        struct ucred peer = {.uid = (uid_t)-1};
        socklen_t size = sizeof peer;

        getsockopt(bufferevent_getfd(channel), SOL_SOCKET, SO_PEERCRED, &peer, &size);
        json_object_set_new(call->arguments, "actor", json_sprintf("uid %u", peer.uid));
        json_object_set(call->arguments, "caller", json_object_get(call->arguments, "actor"));
        call->role = ROLE_LOCAL;
        return;
    }
    const struct token *token =
        listener == LISTENER_REMOTE
            ? tokens_find(&call->api->access->tokens, evhttp_find_header(headers, "Authorization"))
            : NULL;

    json_object_set(call->arguments, "allowed", call->api->access->allowed);
    json_object_set_new(call->arguments, "actor",
                        token ? json_sprintf("token %s", token->name) : json_string("network"));
    if (token)
        json_object_set_new(call->arguments, "caller", json_string(token->name));
    call->role = token ? token->role : ROLE_ANYONE;
}

/* The one check of who may call what. A stranger does not learn even whether a route exists. */
static bool authorize(struct call *call, enum listener listener, struct error *error)
{
    const struct route *route = call->route;

    if (listener == LISTENER_WEBHOOKS || call->role <= (route ? route->role : ROLE_READ))
        return true;
    if (call->role == ROLE_ANYONE) {
        evhttp_remove_header(evhttp_request_get_output_headers(call->request), "Allow");
        call_add_header(call, "WWW-Authenticate", "Bearer realm=\"syncd\"");
        error_set(error, ERROR_INVALID, "unauthorized", "the token is missing or unknown");
        return error_hint(error, "send the header \"Authorization: Bearer TOKEN\"");
    }
    return error_set(error, ERROR_INVALID, "forbidden", "%s %s %s", route->method, route->path,
                     route->role == ROLE_ADMIN ? "needs an admin token"
                                               : "is served only on the daemon's socket");
}

static bool take_request(struct call *call, enum listener listener, struct error *error)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(call->request);
    const char *path = evhttp_uri_get_path(uri);

    if (call->api->draining)
        return error_set(error, ERROR_TRANSIENT, "shutting_down", "the daemon is shutting down");

    bool found = routes_find(call, listener, method_of(call->request), path ? path : "", error);

    return authorize(call, listener, error) && found &&
           (call->route->for_browsers ||
            query_parse(call->route->parameters, evhttp_uri_get_query(uri), call->arguments,
                        error)) &&
           body_read(call, error);
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct server *server = context;
    struct call *call = call_new(server, request);
    struct error error;

    identify_caller(call, server->listener);
    call_add_header(call, "Cache-Control", "no-store");
    call_add_header(call, "X-Content-Type-Options", "nosniff");
    /*
     * Or a stranger could hold a place for ever, by asking again within each period of grace; and
     * libevent would read the body of a HEAD as the next request.
     */
    if (call->role == ROLE_ANYONE || evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        call_add_header(call, "Connection", "close");
    if (take_request(call, server->listener, &error))
        call->route->handle(call);
    else
        call_fail(call, &error);
}

void api_serve(struct api *api, enum listener listener, int socket)
{
    struct server *server = &api->servers[listener];
    ev_uint16_t allowed = 0;

    *server = (struct server){api, listener, .http = must_allocate(evhttp_new(api->loop))};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        allowed |= methods[i].type;
    evhttp_set_allowed_methods(server->http, allowed);
    evhttp_set_gencb(server->http, on_request, server);
    server->clients = clients_new(api->loop, server->http, socket, api->most_clients,
                                  listener == LISTENER_SOCKET ? LARGEST_RUN_BODY : LARGEST_BODY,
                                  listener == LISTENER_REMOTE ? api->access : NULL);
}

struct api *api_new(struct event_base *loop, struct store *store, struct scheduler *scheduler,
                    const struct access *access, size_t most_clients)
{
    struct api *api = xmalloc(sizeof *api);

    *api = (struct api){
        .loop = loop,
        .store = store,
        .scheduler = scheduler,
        .access = access,
        .most_clients = most_clients,
        .started_ms = clock_wall_ms(),
        .started = clock_monotonic(),
        .answers = json_object(),
    };
    return api;
}

void api_free(struct api *api)
{
    if (!api)
        return;
    for (size_t i = 0; i < LISTENER_COUNT; i++) {
        if (api->servers[i].http)
            evhttp_free(api->servers[i].http);
        clients_free(api->servers[i].clients);
    }
    json_decref(api->schemas);
    json_decref(api->answers);
    free(api);
}

void api_drain(struct api *api)
{
    api->draining = true;
}

bool api_is_drained(const struct api *api)
{
    return api->open_calls == 0;
}
