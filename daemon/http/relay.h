/*
 * Lets a thread of the daemon call the server's routes, as a caller on its socket would. The thread
 * waits while the loop makes the calls, a few at a time.
 */
#pragma once

#include "http/server.h"

struct relay;

struct relay_request {
    const char *method;
    char *path;         /* the relay frees it */
    const char *query;  /* or NULL */
    const json_t *body; /* it is copied */
};

/* Its functions run on the loop, and may use what belongs to the waiting thread. */
struct relay_batch {
    size_t count;
    struct relay_request (*prepare)(void *context, size_t index);
    /*
     * Borrows the answer, which is NULL if there is an error. A body with several mistakes gets a
     * call for each. False begins no more requests.
     */
    bool (*finish)(void *context, size_t index, const json_t *answer, const struct error *error);
    void *context;
};

/* `actor` is borrowed, and names the caller in logs and histories. */
struct relay *relay_new(struct server *server, const char *actor);
/* No thread may be waiting. */
void relay_free(struct relay *relay);

/* Not for the loop. False if requests were dropped, as they are once the server is draining. */
bool relay_send(struct relay *relay, const struct relay_batch *batch);
