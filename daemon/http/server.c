#include "http/server.h"

#include "http/body.h"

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
    const struct access *access = call->server->access;

    call->if_match = call_header(call, "If-Match");
    if (listener == LISTENER_SOCKET) {
        struct bufferevent *stream =
            evhttp_connection_get_bufferevent(evhttp_request_get_connection(call->request));
        struct ucred peer = {.uid = (uid_t)-1};
        socklen_t size = sizeof peer;

        getsockopt(bufferevent_getfd(stream), SOL_SOCKET, SO_PEERCRED, &peer, &size);
        call->caller_name = call->actor = arena_printf(&call->arena, "uid %u", peer.uid);
        call->role = ROLE_LOCAL;
        return;
    }
    const char *authorization =
        evhttp_find_header(evhttp_request_get_input_headers(call->request), "Authorization");
    const struct token *token =
        listener == LISTENER_REMOTE ? tokens_find(&access->tokens, authorization) : NULL;

    call->allow_list = access->allowed;
    call->caller_name = token ? arena_text(&call->arena, token->name) : NULL;
    call->actor = token ? arena_printf(&call->arena, "token %s", token->name) : "network";
    call->role = token ? token->role : ROLE_ANYONE;
    /* The token file may be reloaded before the call ends. */
    call->scope = token ? arena_own(&call->arena, json_incref(token->scope)) : NULL;
}

static bool authorize_scope(const struct call *call, struct error *error)
{
    const struct route *route = call->route;

    if (!call->scope || !route || route->role == ROLE_ANYONE || route->scoping != SCOPING_REFUSED)
        return true;
    return error_set(error, ERROR_INVALID, "forbidden", "%s %s needs a token with no selector",
                     route->method, route->path);
}

/* The one check of who may call what. A stranger does not learn even whether a route exists. */
static bool authorize(struct call *call, enum listener listener, struct error *error)
{
    const struct route *route = call->route;

    if (listener == LISTENER_WEBHOOKS || listener == LISTENER_PROBES ||
        call->role <= (route ? route->role : ROLE_REFRESH) ||
        (call->role == ROLE_REFRESH && route->admits_refresh))
        return authorize_scope(call, error);
    if (call->role == ROLE_ANYONE || !route) {
        call_remove_header(call, "Allow");
        call_add_header(call, "WWW-Authenticate", "Bearer realm=\"syncd\"");
        error_set(error, ERROR_INVALID, "unauthorized", "the token is missing or unknown");
        return error_hint(error, "send the header \"Authorization: Bearer TOKEN\"");
    }
    return error_set(error, ERROR_INVALID, "forbidden", "%s %s %s", route->method, route->path,
                     route->role == ROLE_ADMIN  ? "needs an admin token"
                     : route->role == ROLE_READ ? "needs a read or an admin token"
                                                : "is served only on the daemon's socket");
}

static bool take_request(struct call *call, enum listener listener, struct error *error)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(call->request);
    const char *path = evhttp_uri_get_path(uri);

    if (call->server->is_draining)
        return error_set(error, ERROR_TRANSIENT, "shutting_down", "the daemon is shutting down");

    bool found = route_find(call->server->routes, call, listener, method_of(call->request),
                            path ? path : "", error);

    return authorize(call, listener, error) && found &&
           (call->route->for_browsers ||
            query_parse(call->route->parameters, evhttp_uri_get_query(uri), call->query, error)) &&
           body_read(call, error);
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct server_listener *listener = context;
    struct call *call = call_new(listener, request);
    struct error error;

    identify_caller(call, listener->kind);
    call_add_header(call, "Cache-Control", "no-store");
    call_add_header(call, "X-Content-Type-Options", "nosniff");
    /*
     * A stranger could otherwise keep a connection for ever, by asking again within each grace
     * period. And libevent would read the body of a HEAD as the next request.
     */
    if (call->role == ROLE_ANYONE || evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        call_add_header(call, "Connection", "close");
    if (take_request(call, listener->kind, &error))
        call->route->handle(call);
    else
        call_fail(call, &error);
}

void server_listen(struct server *server, enum listener kind, int socket)
{
    struct server_listener *listener = &server->listeners[kind];
    ev_uint16_t allowed = 0;

    if (!server->answers)
        server->answers = json_object();
    *listener =
        (struct server_listener){server, kind, .http = must_allocate(evhttp_new(server->loop))};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        allowed |= methods[i].type;
    evhttp_set_allowed_methods(listener->http, allowed);
    evhttp_set_gencb(listener->http, on_request, listener);
    listener->clients = clients_new(server->loop, listener->http, socket, server->most_clients,
                                    kind == LISTENER_SOCKET ? LARGEST_RUN_BODY : LARGEST_BODY,
                                    kind == LISTENER_REMOTE ? server->access : NULL);
}

void server_release(struct server *server)
{
    for (size_t i = 0; i < LISTENER_COUNT; i++) {
        if (server->listeners[i].http)
            evhttp_free(server->listeners[i].http);
        clients_free(server->listeners[i].clients);
    }
    json_decref(server->answers);
}
