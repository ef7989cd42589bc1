/*
 * Manages the webhook endpoints that a pipeline with `webhook_url` has at Stripe: the source's
 * `setup` and `teardown`. Stripe reveals an endpoint's secret only once, so an endpoint whose
 * secret is not in the config is replaced. Polling covers the gap.
 */
#pragma once

#include "connectors/stripe/core/reader.h"
#include "engine/source.h"

json_t *webhook_endpoint_setup(const struct source_request *request, struct error *error);
/* An endpoint that Stripe permanently refuses to delete is left, with a warning. */
bool webhook_endpoint_teardown(const struct source_request *request, struct error *error);
/*
 * For the start of a read. An upgrade may need more event types, and no setup follows it, so this
 * adds them when the wanted types have changed. A failure is a warning, and is retried in an hour.
 * Returns the new `endpoint_check` of the global state; or NULL.
 */
json_t *webhook_endpoint_check(const struct reader *reader, const json_t *global);
