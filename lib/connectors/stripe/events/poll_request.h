/*
 * Sends the requests for events. A refused chain keeps its place and is retried; if the refusal
 * lasts, the list is marked as denied and the backfill sweeps instead.
 */
#pragma once

#include "connectors/stripe/events/poll_chain.h"

/* Each sends one request, or takes one step, if it can. */
bool poller_pump_head(struct poller *poller);
bool poller_pump_chains(struct poller *poller);
/* Fills in the warning for an event list that Stripe refuses. */
void events_explain_refusal(struct error *warning, const char *account_id, const json_t *cause);

/* Of the lists in v1 and in v2. */
extern const char *const event_list_paths[];
