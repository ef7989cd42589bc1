/* Accepts a pipeline that was written for a run with no daemon. */
#pragma once

#include "common/cli/document.h"

/*
 * Returns a valid copy, whose `sync_state` is as a run takes it. Otherwise it adds all that is
 * wrong to `found`, with the mistakes that were met in reading `document`, which may be NULL.
 */
json_t *written_pipeline_accept(const json_t *written, const struct document *document,
                                struct mistakes *found);
