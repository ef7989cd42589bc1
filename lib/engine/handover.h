/* Pipelines as another engine has saved them, with its status and state. See docs/moving-in.md. */
#pragma once

#include "common/error.h"

/* A copy without `status` and `sync_state`. */
json_t *pipeline_without_status(const json_t *saved);
/* Anything else would count as no state, and all would be loaded again. */
bool sync_state_validate(const json_t *state, const char *field, struct error *error) MUST_CHECK;
/*
 * Gives `*state` the pipeline's `sync_state` as a run takes it (`handed_in` in run.h), or NULL if
 * it has none. The caller releases it. Fails with ERROR_INVALID if it is no sync state.
 */
bool pipeline_saved_state(const json_t *saved, json_t **state, struct error *error) MUST_CHECK;
