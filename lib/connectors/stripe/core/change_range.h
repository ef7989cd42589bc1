/*
 * Bounds the memory of a backlog. The densest part of a dirty set collapses into a range of
 * `created`, all of whose objects are then listed. An entry that the list may not show stays as it
 * is. If Stripe refuses a range, the backfill owes a re-list of the stream instead.
 */
#pragma once

#include "connectors/stripe/core/changes.h"

/* Collapses a part of the stream's backlog, if that is possible and costs few more requests. */
bool stream_collapse(struct dirty_stream *stream);
/* Sends one request for a range, if it can. */
bool stream_pump_ranges(struct dirty_stream *stream);
