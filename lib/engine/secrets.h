/*
 * Hides the secrets in pipelines, credentials and `control` messages. A connector's spec says which
 * keys are secrets, and a key that it does not describe counts as one. The caller owns each copy.
 */
#pragma once

#include "engine/connector.h"

/* A copy of a pipeline or a credential that is safe to show. */
json_t *secrets_redact(const json_t *document);
/*
 * Restores each secret that `edited` sends back in redacted form to its value in `stored`, which
 * may be NULL. Fails with ERROR_INVALID if a redacted value is left.
 */
bool secrets_restore(json_t *edited, const json_t *stored, struct error *error) MUST_CHECK;

/* Which side a `control` message's payload is for, and the config in it, which is borrowed. */
enum side control_side(const json_t *control);
json_t *control_config(const json_t *control);
/* A copy that is safe to show. `pipeline` is the one that was run. */
json_t *control_redact(const json_t *control, const json_t *pipeline);
