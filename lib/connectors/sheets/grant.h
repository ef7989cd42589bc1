/* What a config offers Google in exchange for an access token. No I/O. */
#pragma once

#include "common/error.h"

/* Checks that the config has one whole way to sign in. */
bool grant_validate(const json_t *config, struct error *error) MUST_CHECK;
/* False if it has only an access token. */
bool grant_is_renewable(const json_t *config);
/* The body of a request to `token_url`. The caller frees it. */
char *grant_form(const json_t *config, const char *token_url, struct error *error);
