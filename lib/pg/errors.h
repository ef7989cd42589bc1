/* Turning libpq's failures into errors that have a code and a hint, and say if a retry can help. */
#pragma once

#include "common/error.h"

#include <libpq-fe.h>

#define READ_ONLY_HINT                                                                             \
    "the url must lead to the primary server. A host may also make a database read-only when its " \
    "disk or quota is full"

/* `ca_name` is what the user calls the setting for a CA. Returns false. */
bool pg_connect_error(const char *message, const char *ca_name, struct error *error);
void pg_statement_error(const PGresult *result, struct error *error);
void pg_lost_error(const char *reason, struct error *error);
