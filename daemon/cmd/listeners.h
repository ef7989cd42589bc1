/* The daemon's TCP listeners, from their flags to their sockets. */
#pragma once

#include "api/api.h"
#include "common/cli/command.h"

struct listeners {
    const char *api_address, *webhook_address, *probe_address; /* the invocation's, or NULL */
    long most_clients;
    struct access access; /* for access_release */
};

/* Checks the flags and reads the files that they name, but opens no socket. */
bool listeners_configure(struct listeners *listeners, const struct invocation *invocation,
                         const struct store_location *store, struct error *error) MUST_CHECK;
bool listeners_open(const struct listeners *listeners, struct api *api, struct error *error)
    MUST_CHECK;
/* Reads the tokens and the certificate again, and logs how that went. */
void listeners_reload(struct listeners *listeners);
