/*
 * A WebSocket client's connection: libcurl makes it, with TLS and proxies, and wslay frames it.
 * Every wait ends as soon as the descriptor `stop` is readable. All errors are ERROR_TRANSIENT.
 */
#pragma once

#include "common/error.h"

struct channel;

struct channel_options {
    const char *url;     /* wss; or ws, on loopback alone */
    const char *headers; /* more lines of the handshake, each ending in CRLF */
    int stop;
    /* Gets each text message, which has no NUL after it. It may call channel_send. */
    void (*receive)(void *owner, const char *text, size_t size);
    void *owner;
};

/* If the server answers the handshake with a 4xx, the error's code is "websocket_refused". */
struct channel *channel_open(const struct channel_options *options, struct error *error) MUST_CHECK;
/* Says goodbye, if that takes no waiting. */
void channel_close(struct channel *channel);

void channel_send(struct channel *channel, const char *text);
/* Waits for traffic until that time on clock_monotonic() at most. False if the peer is lost. */
bool channel_serve(struct channel *channel, double until, struct error *error) MUST_CHECK;
/* Receives all that the peer has sent up to now. False if it does not confirm that. */
bool channel_drain(struct channel *channel) MUST_CHECK;
