/* The clean form of a connection string, in which it is judged, stored and given to libpq. */
#pragma once

#include "common/error.h"

/*
 * Returns a URL that libpq reads, for any form in pasted.h; the caller frees it. A URL that libpq
 * reads already stays as it is, since stored digests are made of its text.
 *
 * `*schema` gets the schema that the string names, or NULL; the caller frees it. `public` does not
 * count: tools put it in every URL, and hosts such as Supabase serve that schema to anyone.
 *
 * Fails with ERROR_INVALID about `field`, naming the part at fault and never quoting a password.
 */
char *pg_url_clean(const char *typed, char **schema, const char *field, struct error *error)
    MUST_CHECK;
/* The value of one of libpq's parameters in a clean URL, or NULL. The caller frees it. */
char *pg_url_parameter(const char *url, const char *name);
