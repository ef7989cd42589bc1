/* What several parts of the source read from its config, which spec.json describes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

bool stripe_key_is_live(const json_t *config);
bool stripe_key_is_of_organization(const json_t *config);
/* Whether it is safe to put in a header as one. False for NULL. */
bool stripe_is_account_id(const char *id);
/* Tells one key from another, and reveals nothing of it. */
struct key_digest {
    char text[13];
};
struct key_digest stripe_key_digest(const json_t *config);
/* The pinned one; before setup, that of the built-in catalog. */
const char *stripe_api_version(const json_t *config);
/* A key that holds one string, a list of them or nothing, as a new list. */
json_t *stripe_config_list(const json_t *config, const char *key);
