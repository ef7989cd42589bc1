/*
 * Limits the connections of one listener. When the listener is full, the connection that has
 * gone longest without a request being served is evicted, so that idle clients and those that
 * send or read slowly cannot keep others out. Newcomers wait in the kernel's backlog meanwhile.
 * Their requests share MOST_HELD bytes, past which the largest unfinished one is refused.
 */
#pragma once

#include "http/access.h"
#include "http/refusal.h"

#include <event2/http.h>

struct clients;
struct client;

enum {
    USUAL_MOST_CLIENTS = 256,
    CLIENT_TIMEOUT = 60, /* seconds for a client to finish a request, or to read an answer */
};

/* Accepts from the socket; see acceptor_new. An admin's token allows LARGEST_RUN_BODY. */
struct clients *clients_new(struct event_base *loop, struct evhttp *http, int socket, size_t limit,
                            size_t largest_body, const struct access *access);
/* Call it after evhttp_free. */
void clients_free(struct clients *clients);
size_t clients_count(const struct clients *clients);
size_t clients_evicted(const struct clients *clients);

/* From this until client_end, the connection is never evicted, and the result stays valid. */
struct client *client_begin(struct clients *clients, struct evhttp_request *request);
/* Use this in place of evhttp_connection_set_closecb. The callback lasts until client_end. */
void client_on_hang_up(struct client *client, void (*callback)(void *context), void *context);
void client_end(struct client *client);
