/* Decides whether a resync or a verify succeeded, from `source.job` in its progress. No I/O. */
#pragma once

#include "engine/run_request.h"

/*
 * Fails with "stream_failed" for the first stream that a finished relist did not read. A stream may
 * be skipped only if the request does not name it and the pipeline skips it too, as when the
 * account lacks that product.
 */
bool relist_result_is_whole(const struct relist_request *relist, const json_t *progress,
                            struct error *error);
/* Marks as errored the streams of a finished resync that have `owed_rows`, which are lines of
 * owed.h. */
void relist_result_add_owed_rows(const struct relist_request *relist, json_t *progress,
                                 const json_t *owed_rows);
/* Like relist_result_is_whole, but also fails if the relist is unfinished or differences remain. */
bool relist_result_is_clean(const struct relist_request *relist, const json_t *progress,
                            struct error *error);
