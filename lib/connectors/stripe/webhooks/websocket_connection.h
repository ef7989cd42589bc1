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
    /* Gets each text message, which has no NUL after it. It may call channel_send. */
    void (*receive)(void *owner, const char *text, size_t size);
    void *owner;
};

/* If the server answers the handshake with a 4xx, the error's code is "websocket_refused". */
struct websocket_connection *
websocket_connection_open(const struct websocket_connection_options *options, struct error *error)
    MUST_CHECK;
/* Says goodbye, if that takes no waiting. */
void websocket_connection_close(struct websocket_connection *connection);

void websocket_connection_send(struct websocket_connection *connection, const char *text);
/* Waits for traffic until that time on clock_monotonic() at most. False if the peer is lost. */
bool websocket_connection_serve(struct websocket_connection *connection, double until,
                                struct error *error) MUST_CHECK;
/* Receives all that the peer has sent up to now. False if it does not confirm that. */
bool websocket_connection_drain(struct websocket_connection *connection) MUST_CHECK;
