/* Logging in as a config says: with its URL, or with a token of RDS IAM. */
#pragma once

#include "pg/connection.h"

/* Borrows from the config. */
struct postgres_login {
    struct pg_settings settings;
    const json_t *rds; /* takes the place of the URL; or NULL */
};

/* Like pg_validate. */
bool postgres_login_validate(const struct postgres_login *login, struct error *error) MUST_CHECK;
/* Like pg_open. Each call signs a new token. */
bool postgres_log_in(struct pg_connection *connection, const struct postgres_login *login,
                     struct error *error) MUST_CHECK;
