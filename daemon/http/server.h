/* The HTTP server: its listeners on the loop, which authorize each request and route it. */
#pragma once

#include "http/clients.h"
#include "http/route.h"

struct server_listener {
    struct server *server;
    enum listener kind;
    struct evhttp *http; /* NULL if the server has no such listener */
    struct clients *clients;
};

struct server {
    /* The owner sets these, and zeroes the rest. All are borrowed. */
    struct event_base *loop;
    const struct route *const *routes; /* tables, and then NULL */
    void *context;                     /* for the routes' handlers */
    const struct access *access;       /* it may be reloaded between callbacks */
    size_t most_clients;               /* of each listener */
    bool is_draining;                  /* every new request is answered with 503 */

    struct server_listener listeners[LISTENER_COUNT];
    size_t open_calls;
    json_t *answers; /* how many there have been, by HTTP status; NULL until it listens */
};

/* Serves on a socket that is listening, and takes the socket over. */
void server_listen(struct server *server, enum listener kind, int socket);
void server_release(struct server *server);
