/*
 * The REST API, over a Unix socket or TCP. A refusal keeps the daemon's message and hint. An
 * error is ERROR_TRANSIENT only if the daemon is away or cannot answer for now.
 */
#pragma once

#include "common/json.h"
#include "common/mistakes.h"
#include "ctl/path.h"

#include <curl/curl.h>

struct client {
    char *address;       /* the socket's path, or a URL with no / at its end */
    char *token;         /* NULL for a socket */
    const char *ca_file; /* or NULL for the system's authorities */
    double timeout;      /* seconds */
    bool answered;       /* the daemon has been reached at least once */
};

struct request {
    const char *method, *path;
    const json_t *body; /* or NULL */
    int64_t generation; /* for If-Match, unless it is 0 */
    /* The request waits on Stripe, so it has no time-out while /health answers. */
    bool slow;
    /* For NDJSON: gets each message as it arrives, and the answer is the `eof` payload. */
    void (*on_message)(void *context, const json_t *message);
    void *context;
    struct mistakes *mistakes; /* optional: gets all that a refusal lists */
};

/* These return the answer, which the caller owns, or NULL. */
json_t *client_send(struct client *client, const struct request *request, struct error *error)
    MUST_CHECK;
json_t *client_get(struct client *client, const char *path, struct error *error) MUST_CHECK;
/*
 * Follows the pages after the id `after` (or NULL), and joins them into one list of at most `limit`
 * items, or of all if that is 0.
 */
json_t *client_list(struct client *client, const char *path, const char *after, size_t limit,
                    struct error *error) MUST_CHECK;
/* One request under way, for a caller that drives libcurl itself. All arguments are borrowed. */
struct transfer *transfer_begin(struct client *client, const struct request *request,
                                struct error *error);
CURL *transfer_handle(const struct transfer *transfer);
/* Frees the transfer, and returns as client_send does. */
json_t *transfer_end(struct transfer *transfer, CURLcode result);

/* Whether the daemon is unreachable, so that any other request would fail too. */
bool client_is_cut_off(const struct error *error);
