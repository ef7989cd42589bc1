/* How to use libpq inside another program, whose standard error and threads are not ours. */
#pragma once

#include <libpq-fe.h>
#include <stdbool.h>

/* Call this before any connection is made. */
void pg_become_guest(void);
/* A guest keeps no connection past its run. */
bool pg_is_guest(void);

/* Like PQconnectdbParams, with the URL expanded. A guest prints no notice, even of the login. */
PGconn *pg_connect(const char *const *keys, const char *const *values);
