/*
 * Applies events to the copy. An event's payload becomes a record if it can be trusted; otherwise
 * the event becomes a pending fetch. Malformed and irrelevant events are ignored.
 */
#pragma once

#include "connectors/stripe/events/events.h"

void events_apply_page(struct poller *poller, struct slice page);
/*
 * Applies an event that came by webhook or WebSocket. `listed_at` gives, by resource index, when
 * the latest full listing began: an older event's payload is not trusted.
 */
void events_apply_pushed(struct events *events, struct slice text, const int64_t *listed_at);
/* Whether so many fetches are pending that no more events should be taken in. */
bool events_are_backed_up(const struct events *events);
