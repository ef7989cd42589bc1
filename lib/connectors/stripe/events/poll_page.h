/* Reads a page of events: which of them to apply, count or compare, and what is left to read. */
#pragma once

#include "connectors/stripe/events/poll_chain.h"

/* Frees the chain if this was its last page, unless it is the poller's head. */
void event_chain_take_page(struct event_chain *chain, const struct reply *reply);
/* Whether a poll that began now should check for late events. */
bool poller_owes_late_check(const struct poller *poller);
