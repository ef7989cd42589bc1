/*
 * Follows the lines of a request as they arrive, ahead of libevent 2.1. libevent shows no header
 * before it has read the body, limits neither the number of lines nor the length of a chunk's size
 * line, and takes a malformed chunk for too large a body.
 */
#pragma once

#include <event2/buffer.h>
#include <stdbool.h>

/* Zero it before each request. */
struct framing {
    enum { FRAMING_HEADERS, FRAMING_CHUNKS, FRAMING_TRAILERS, FRAMING_OVER } part;
    size_t next_line; /* its place in the input, which may not reach that far yet */
    size_t lines;     /* of headers and trailers */
    bool chunked, after_data;
};

typedef void framing_authorization(void *context, const char *value);

/* Call it when `size` bytes have been taken from the front of the input. */
void framing_taken(struct framing *framing, size_t size);
/* Looks at what is new in `input`. Returns the status to refuse the request with, or 0. */
int framing_follow(struct framing *framing, struct evbuffer *input, framing_authorization *found,
                   void *context);
