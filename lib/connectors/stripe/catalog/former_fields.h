/*
 * The top-level fields that only older API versions have. former_fields.json lists them, with their
 * types, under the last version that has them.
 */
#pragma once

#include "connectors/stripe/catalog/resource.h"

/*
 * The payload of a `catalog` message for the config's API version, which the caller owns. A stream
 * has a property for each former field of that version. Its metadata has `former_fields` for the
 * others: by name, the last version that has the field, or that sends it without an expansion.
 */
json_t *former_fields_discover(const struct resources *resources,
                               const struct stripe_config *config);
