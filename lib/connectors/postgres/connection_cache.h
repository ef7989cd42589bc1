/*
 * A cache of one connection: the last that this process used, kept briefly in case the next run
 * goes to the same database. A new session costs the server more than all the statements of a poll.
 */
#pragma once

#include "connectors/postgres/login.h"

/* Text that is equal for settings that may share a connection. The caller frees it. */
char *connection_address(const struct postgres_login *login);
/* Whether it is open, outside a transaction, and young enough that its login is likely to hold. */
bool connection_is_reusable(const struct pg_connection *connection);

/* Like postgres_log_in, but takes the cached connection if it was opened with the same settings. */
bool connection_cache_open(struct pg_connection *connection, const struct postgres_login *login,
                           struct error *error) MUST_CHECK;
/* Like pg_close, but a healthy connection goes into the cache. */
void connection_cache_close(struct pg_connection *connection, const struct postgres_login *login);
