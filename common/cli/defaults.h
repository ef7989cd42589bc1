/*
 * Documents of defaults, which hold what many pipelines share: {"defaults": {...}} is for the
 * pipelines of its own file, and one with an `id` is for those that name it in `extends`. A file
 * that is applied alone therefore means what it means among the others, or is refused.
 */
#pragma once

#include "common/cli/document.h"

bool defaults_is_document(const json_t *value);
/* Checks the keys of one. Fails with ERROR_INVALID. */
bool defaults_validate(const json_t *value, struct error *error) MUST_CHECK;

/*
 * A new object: `own` laid over the document's defaults. Objects are merged, any other value
 * replaces the default, and a null removes it. A side of another type takes no defaults.
 */
json_t *defaults_apply(const json_t *document, const json_t *own);
