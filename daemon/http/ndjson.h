/* An answer that is a stream of protocol messages, one a line. */
#pragma once

#include "http/call.h"

struct ndjson {
    struct call *call;
    struct evhttp_connection *connection; /* NULL once the client has gone */
    bool eof_alone;                       /* the answer is plain JSON: the payload of `eof` */
    /* Optional: the client has read all that was sent, or has gone. */
    void (*on_change)(struct ndjson *answer);
};

/* The call's client must still be there. */
void ndjson_begin(struct ndjson *answer, struct call *call);
/* The payload is borrowed. Returns how many bytes the client has yet to be sent. */
size_t ndjson_send(struct ndjson *answer, const char *type, json_t *payload);
/* Sends `eof`, and ends the call. */
void ndjson_end(struct ndjson *answer, json_t *eof);
