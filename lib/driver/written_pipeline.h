/* Accepts a pipeline that was written for a run with no daemon. */
#pragma once

#include "common/cli/document.h"

/*
 * Returns a valid copy, whose `sync_state` is as a run takes it. Fails with ERROR_INVALID, giving
 * the line in `document` unless that is NULL.
 */
json_t *written_pipeline_accept(const json_t *written, const struct document *document,
                                struct error *error);
