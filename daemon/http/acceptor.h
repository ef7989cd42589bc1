/* Accepts an HTTP server's connections, one at a time and only while there is room for them. */
#pragma once

#include "http/access.h"

#include <event2/http.h>

struct acceptor;

struct admission {
    /* A new connection, from which nothing has been read yet. */
    void (*adopt)(void *context, struct evhttp_connection *connection);
    /* Says whether there is room for another. If not, the acceptor asks again soon. */
    bool (*make_room)(void *context);
    void *context;
};

/*
 * Makes `http` accept from the socket, which it takes over. If there is an `access`, connections
 * use the certificate that it has at the time.
 */
struct acceptor *acceptor_new(struct event_base *loop, struct evhttp *http, int socket,
                              const struct access *access, const struct admission *admission);
/* Call it after evhttp_free. */
void acceptor_free(struct acceptor *acceptor);
