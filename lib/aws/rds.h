/* IAM login to Postgres on RDS or Aurora. `login` is the `aws` object of a Postgres config. */
#pragma once

#include "common/error.h"

/* The database's URL, with no password. No I/O, and `login` need not be valid. Free it. */
char *rds_url(const json_t *login);

/*
 * The same with a newly signed token as its password, for one connection. It asks for verified TLS,
 * since the token goes to the server as it is. May block while a key is fetched. Free it.
 */
char *rds_signed_url(const json_t *login, struct error *error) MUST_CHECK;
