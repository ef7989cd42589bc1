/* Reads a pipeline that another engine saved with its status and state; see docs/moving-in.md. */
#pragma once

#include "common/error.h"

/* A copy without `status` and `sync_state`. */
json_t *pipeline_without_status(const json_t *saved);
/* Refuses a malformed state, which would otherwise count as empty and reload everything. */
bool sync_state_validate(const json_t *state, const char *field, struct error *error) MUST_CHECK;
/*
 * Sets `*state` to the pipeline's `sync_state`, marked `handed_in` (see run_request.h), or to NULL
 * if there is none. The caller releases it. Fails with ERROR_INVALID if the state is malformed.
 */
bool pipeline_saved_state(const json_t *saved, json_t **state, struct error *error) MUST_CHECK;
