/* Where the daemon is: a Unix socket, or a URL with its token. */
#pragma once

#include "common/cli/command.h"
#include "ctl/client.h"

/* Fills the client's address from the flags and the environment. Fails with ERROR_INVALID. */
bool address_find(struct client *client, const struct invocation *invocation, struct error *error)
    MUST_CHECK;
void address_free(struct client *client);
