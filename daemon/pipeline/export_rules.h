/* Who may schedule an export, and to where. */
#pragma once

#include "pipeline/caller.h"

/*
 * An export writes with the daemon's own rights and AWS keys, and a target belongs to no tenant. So
 * one that `before` lacks must be on the caller's allow list, and no token with a selector may add
 * it. `before` is NULL for a new pipeline.
 */
void export_check_targets(struct transaction *transaction, const struct caller *caller,
                          const json_t *before, const json_t *after, struct mistakes *mistakes);
/* Whether the destination has the change feed that an export needs. */
bool export_check_destination(const json_t *filled, const char *field, struct error *error)
    MUST_CHECK;
