/*
 * The webhook endpoints that a pipeline with `webhook_url` keeps at Stripe: the source's `setup`
 * and `teardown`. Stripe tells an endpoint's secret only once, so one whose secret is not in the
 * config is replaced. Polling covers the moment in which there is none.
 */
#pragma once

#include "engine/source.h"

json_t *webhook_endpoint_setup(const struct source_request *request, struct error *error);
/* What Stripe will never let it remove is left, with a warning. */
bool webhook_endpoint_teardown(const struct source_request *request, struct error *error);
