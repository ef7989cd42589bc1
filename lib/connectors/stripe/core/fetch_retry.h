/*
 * Fetches that Stripe has refused. Each stays in its queue, and holds its stream's watermark back,
 * until it succeeds. A queue that has too many drops the rest, which costs a re-list of the stream.
 */
#pragma once

#include "connectors/stripe/core/fetch_queue.h"

/* Schedules a retry, or drops the fetch if the queue is full. */
void fetch_refuse(struct pending_fetch *fetch, const struct reply *reply);
/* Whether so many fetches in a row have been refused that the next would be dropped too. */
bool fetches_are_all_refused(const struct fetch_queue *fetches);
void fetches_retry_now(struct fetch_queue *fetches);
/* Moves the refused fetches of a listing whose walk is over. None may be in flight. */
void fetches_hand_over(struct fetch_queue *from, struct fetch_queue *to);
void fetches_drop_refused(struct fetch_queue *fetches);
/* Adds the fetches that hold back the resource's stream. */
void fetches_tally(const struct fetch_queue *fetches, const struct resource *resource,
                   struct owed_tally *tally);
