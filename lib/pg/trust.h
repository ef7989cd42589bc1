/* Whom a connection trusts to vouch for the server. */
#pragma once

#include "common/error.h"

/* Settings for libpq. The strings are borrowed, and NULL is no setting. */
struct pg_trust {
    const char *mode;        /* unless the URL has an sslmode */
    const char *authorities; /* a file, in place of the URL's sslrootcert */
};

/* Refuses sslrootcert=system with a mode under which any site's certificate would pass. */
bool pg_trust_validate(const char *url, const char *field, struct error *error) MUST_CHECK;
/*
 * `ca_path` is the pipeline's own CA, or NULL. Without one, sslrootcert=system means the system's
 * authorities, whatever libpq's version. So does verify-full, if no other CA is set for libpq.
 */
struct pg_trust pg_trust_choose(const char *url, const char *ca_path);
