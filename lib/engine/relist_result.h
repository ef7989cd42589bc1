/* What a resync or a verify may claim, from the `source.job` of its run's progress. No I/O. */
#pragma once

#include "engine/run_request.h"

/*
 * Fails with "stream_failed" for the first stream that a finished job did not read. It may pass
 * over only one that nobody named and that the pipeline skips too, such as a product that is off.
 */
bool relist_result_is_whole(const struct relist_request *relist, const json_t *progress,
                            struct error *error);
/* Also fails if the job is unfinished, or if differences remain. */
bool relist_result_is_clean(const struct relist_request *relist, const json_t *progress,
                            struct error *error);
