/*
 * Manages the webhook endpoints that a pipeline with `webhook_url` has at Stripe: the source's
 * `setup` and `teardown`. Stripe reveals an endpoint's secret only once, so an endpoint whose
 * secret is not in the config is replaced. Polling covers the gap.
 */
#pragma once

#include "engine/source.h"

json_t *webhook_endpoint_setup(const struct source_request *request, struct error *error);
/* An endpoint that Stripe permanently refuses to delete is left, with a warning. */
bool webhook_endpoint_teardown(const struct source_request *request, struct error *error);
