/*
 * Reads a connection string as a provider's console or another tool writes it: a URL of any driver,
 * libpq's or .NET's KEY=VALUE list, a line of a .env file, or a psql command.
 */
#pragma once

#include "common/error.h"

struct pasted {
    json_t *parameters;   /* decoded text by name, in the order given; the caller owns it */
    bool has_long_scheme; /* postgresql:// and not postgres:// */
    bool is_jdbc;
};

/*
 * Sets parameters under the names given, which need not be libpq's. Fails with ERROR_INVALID about
 * `field`, and quotes nothing that may be part of a password.
 */
bool pasted_read(struct pasted *pasted, const char *text, const char *field, struct error *error)
    MUST_CHECK;
