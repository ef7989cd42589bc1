/* List pages that fetch changed objects: their requests, and the records that they give. */
#pragma once

#include "connectors/stripe/core/changes.h"

/* Sends the request for the next page of `span`, if the client admits it. */
bool change_page_send(struct dirty_stream *stream, size_t pass, const struct span *span,
                      struct request *request);
/* Whether the list's rate limit is going unused, so that one more chain would help. */
bool change_page_has_slack(const struct dirty_stream *stream);
/*
 * Stores the page's dirty objects, and all those in `range`, which may be NULL. `serial` is that of
 * the newest change when the request was sent. The caller owns the result's cursor.
 */
struct page_result change_page_take(struct lane *lane, const struct reply *reply, uint64_t serial,
                                    const struct dirty_range *range);

/*
 * Notes that the entry's object is being stored from a request with this stamp, which was sent when
 * `serial` was the newest change's. Returns the time of the newest change that this copy is sure to
 * hold. If there may be later ones, the entry stays for another fetch; otherwise it is freed.
 */
int64_t lane_settle(struct lane *lane, struct dirty *entry, int64_t stamp, uint64_t serial);
/* Whether the backlog waits for more changes, with which it could share pages. */
bool backlog_is_held(const struct dirty_stream *stream);
