/* The pipelines and credentials that files declare. No daemon is asked. */
#pragma once

#include "common/cli/document.h"
#include "ctl/session.h"

struct manifest {
    struct documents documents;
    json_t *places; /* by kind and then id, the index of its document */
};

/*
 * Reads each --file, which may be a folder. Fails with ERROR_INVALID unless there are documents,
 * and each has a kind and an id of its own. Call manifest_free either way.
 */
bool manifest_read(struct manifest *manifest, const struct session *session, struct error *error)
    MUST_CHECK;
void manifest_free(struct manifest *manifest);
/* "pipeline" or "credential"; NULL if it is neither. */
const char *manifest_kind(const json_t *value);
bool manifest_declares(const struct manifest *manifest, const char *kind, const char *id);
