/* What a PUT changes, in a form that is safe to show. */
#pragma once

#include <jansson.h>

/*
 * {"action": "created", "updated" or "unchanged", "diff": [{"path", "from", "to"}]}, between two
 * pipelines or two credentials. `before` is NULL for a new one. A list counts as one value, an
 * absent value is null, and a secret that differs is listed with both of its values redacted.
 */
json_t *diff_documents(const json_t *before, const json_t *after);
