/*
 * A built-in source's catalog for an engine that passes it back as one argument, which Linux limits
 * to 128 KiB. Stripe's Sync Engine does so, with every stream unless its pipeline names some.
 */
#pragma once

#include <jansson.h>

/*
 * A copy of a `catalog` payload with only the metadata that other programs use. If that is still
 * too large, the last streams outside the default selection have no `json_schema`, which leaves
 * their records whole.
 */
json_t *connector_catalog_shorten(const json_t *discovered);
/*
 * Gives the streams of a configured catalog their whole metadata, which also names the secrets.
 * An engine with no additions does not say whether its user named them. If they are most of the
 * source's, with those in `state` that have ended, they count as a default selection.
 */
void connector_catalog_complete(json_t *configured, const json_t *discovered, const json_t *state);
void connector_catalog_add(json_t *configured, const char *addition);
