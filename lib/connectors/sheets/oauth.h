/* Google's OAuth credentials: a refresh token, a service account or an access token. No I/O. */
#pragma once

#include "common/error.h"

/* Checks that the config has one complete way to sign in. */
bool oauth_validate(const json_t *config, struct error *error) MUST_CHECK;
/* False if the config has only an access token. */
bool oauth_is_renewable(const json_t *config);
/* The body of a request to `token_url`. The caller frees it. */
char *oauth_token_request(const json_t *config, const char *token_url, struct error *error);
