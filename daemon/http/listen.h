/* Opens listening sockets, which do not block. These return the descriptor, or -1. */
#pragma once

#include "common/error.h"

/* With mode 0660. A socket that a dead process left behind is replaced. The caller unlinks it. */
int listen_unix(const char *path, struct error *error) MUST_CHECK;
/* `address` is HOST:PORT, with an IPv6 address in brackets. */
int listen_tcp(const char *address, struct error *error) MUST_CHECK;
/* Resolves the address, and says whether only this machine can reach it. */
bool listen_check_tcp(const char *address, bool *loopback, struct error *error) MUST_CHECK;

/* Fails if another program has the path, or if it is too long. */
bool listen_unix_is_free(const char *path, struct error *error) MUST_CHECK;
