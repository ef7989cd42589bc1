/* Many requests to the daemon, of which a few are under way at a time. */
#pragma once

#include "ctl/client.h"

struct request_batch {
    size_t count;
    /* Fills in request number `index`, whose path goes in `path`. Its body must outlive it. */
    void (*prepare)(void *context, size_t index, struct request *request, struct buffer *path);
    /* Gets each answer, which it borrows, or NULL and the error. The order is that of `index`. */
    void (*finish)(void *context, size_t index, json_t *answer, const struct error *error);
    void *context;
};

/*
 * Fails if the daemon is cut off. Requests that were not begun by then are dropped, and `finish`
 * hears neither of those nor of the ones that were cut off.
 */
bool request_batch_send(struct client *client, const struct request_batch *batch,
                        struct error *error) MUST_CHECK;
