/*
 * Answers to requests that reach no route. libevent 2.1 writes such answers by itself, in HTML that
 * names no cause, and has no hook for them, so they are replaced while they wait to be sent.
 */
#pragma once

#include <event2/buffer.h>

enum {
    LARGEST_HEADERS = 32 << 10,
    MOST_HEADER_LINES = 100,
    LARGEST_BODY = 1 << 20,
    LARGEST_RUN_BODY = 16 << 20, /* it holds records, events or a state */
    MOST_HELD = 64 << 20,        /* by all the requests on one listener */
    HTTP_HEADERS_TOO_LARGE = 431,
};

/* The status of the answer that `output` begins with, if it is a failure, or else 0. */
int refusal_status(struct evbuffer *output);
/* Replaces what is in `output` with an error in JSON, which also ends the connection. */
void refusal_write(struct evbuffer *output, int status, size_t largest_body);
