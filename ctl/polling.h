/* Following many pipelines or jobs at once, each until it has come to an end. */
#pragma once

#include "ctl/session.h"

/* The last poll gets this many seconds, however little of the time-out is left. */
enum { SHORTEST_REQUEST = 3 };

struct polling {
    const char *collection, *rest; /* each request is GET /collection/ID/rest */
    const json_t *ids;             /* an array of texts; a null is passed over */
    double timeout;                /* seconds; may be INFINITY */
    /*
     * Gets an answer, or NULL and the error. Returns true if that one needs no more polls. There
     * are none after the round that `is_last`.
     */
    bool (*is_over)(void *context, size_t index, json_t *answer, const struct error *error,
                    bool is_last);
    void *context;
};

/* Keeps polling through a restart of the daemon. Fails only if the daemon stays cut off. */
bool polling_run(struct session *session, const struct polling *polling, struct error *error)
    MUST_CHECK;
