/* Whose key it is. A key of another account would mix its rows in, and have the others deleted. */
#pragma once

#include "connectors/stripe/config/stripe_config.h"
#include "engine/source.h"

/* The source's `identify`. Fails with "wrong_account", or "account_unknown" if it cannot tell. */
json_t *identity_pin(const struct source_request *request, struct error *error);
/* A scheduled run is not identified, so it does that itself if its key is not the last run's. */
bool identity_confirm(const struct source_request *request, const struct stripe_config *config,
                      const json_t *global, struct error *error) MUST_CHECK;
