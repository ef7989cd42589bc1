/*
 * Applies events to the copy. An event's payload becomes a record if it can be trusted; otherwise
 * the event marks its object as dirty. Malformed and irrelevant events are ignored.
 */
#pragma once

#include "connectors/stripe/events/events.h"

/* Applies the next events of a chain of pages. `order` is that chain's. */
void events_apply_page(struct events *events, struct event_order *order, const struct slice *texts,
                       size_t count);
/* Applies an event that came by webhook or WebSocket. */
void events_apply_pushed(struct events *events, struct slice text);
/* Whether so many changes are waiting that no more than a poll's first page should be taken in. */
bool events_are_backed_up(const struct events *events);
