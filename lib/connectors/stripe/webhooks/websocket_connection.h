/*
 * A WebSocket client's connection: libcurl makes it, with TLS and proxies, and wslay frames it.
 * Every wait ends as soon as the descriptor `stop` is readable. All errors are ERROR_TRANSIENT.
 */
#pragma once

#include "common/error.h"

struct websocket_connection;

struct websocket_connection_options {
    const char *url;     /* wss; or ws, on loopback alone */
    const char *headers; /* more lines of the handshake, each ending in CRLF */
    int stop;
    /* Called for each text message, which is not NUL-terminated. May send on the connection. */
    void (*receive)(void *owner, const char *text, size_t size);
    void *owner;
};

/* If the server answers the handshake with a 4xx, the error's code is "websocket_refused". */
struct websocket_connection *
websocket_connection_open(const struct websocket_connection_options *options, struct error *error)
    MUST_CHECK;
/* Sends a close frame if that does not block. Takes NULL. */
void websocket_connection_close(struct websocket_connection *connection);

void websocket_connection_send(struct websocket_connection *connection, const char *text);
/* Handles traffic until at most `until` on clock_monotonic(). False if the peer is lost. */
bool websocket_connection_serve(struct websocket_connection *connection, double until,
                                struct error *error) MUST_CHECK;
/* Receives all that the peer has sent so far. False if the peer does not confirm that. */
bool websocket_connection_drain(struct websocket_connection *connection) MUST_CHECK;
