/*
 * Checks which account the API key belongs to. With another account's key, a run would mix in that
 * account's rows and delete the existing ones.
 */
#pragma once

#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/http/client.h"
#include "engine/source.h"

/* The source's `identify`. Fails with "wrong_account", or "account_unknown" if it cannot tell. */
json_t *identity_pin(const struct source_request *request, struct error *error);
/* The same, through the caller's client. */
json_t *identity_pin_with(const struct source_request *request, struct client *client,
                          struct error *error);
/* The source's `had_same_key`. */
bool identity_had_same_key(const json_t *config, const json_t *checkpoint);
/* A scheduled run skips `identify`, so the read calls this, which checks a key that has changed. */
bool identity_confirm(const struct source_request *request, const struct stripe_config *config,
                      const json_t *global, struct error *error) MUST_CHECK;
/* The source's `prove_copy`. */
bool identity_prove_copy(const struct source_request *request, struct error *error);
