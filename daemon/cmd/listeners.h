/* The daemon's TCP listeners, from their flags to their sockets. */
#pragma once

#include "api/api.h"
#include "common/cli/command.h"
#include "common/mistakes.h"

struct listeners {
    const char *api_address, *webhook_address, *probe_address; /* the invocation's, or NULL */
    long most_clients;
    struct access access;
    char *link_targets; /* where the files of `access` were when they were read */
    struct event *link_timer;
};

/* Checks the flags and reads the files that they name, but opens no socket. */
void listeners_configure(struct listeners *listeners, const struct invocation *invocation,
                         const struct store_location *store, struct mistakes *mistakes);
/* From then on, it also reloads when a link to the tokens or the certificate is swapped. */
bool listeners_open(struct listeners *listeners, struct event_base *loop, struct api *api,
                    struct error *error) MUST_CHECK;
/* Before the loop is freed. */
void listeners_release(struct listeners *listeners);
/* Reads the tokens and the certificate again, and logs how that went. */
void listeners_reload(struct listeners *listeners);
