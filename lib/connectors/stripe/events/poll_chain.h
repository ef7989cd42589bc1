/*
 * The chains of one list of events, and the cursor that they give: all events that were listed
 * before it have been applied. poll_request.h sends the chains' requests, and poll_page.h reads
 * their pages.
 */
#pragma once

#include "common/clock.h"
#include "connectors/stripe/events/events.h"

/* For how long Stripe is sure to keep an event. */
enum { EVENT_RETENTION = 30 * DAY - HOUR };

/* Takes the model's span and order. Its retry and request are not copied. */
struct event_chain *poller_add_chain(struct poller *poller, const struct event_chain *model);
void event_chain_release(struct event_chain *chain);
void poller_end_chain(struct poller *poller, struct event_chain *chain);
void poller_drop_chains(struct poller *poller);
/* Sets the list's cursor, and tells the changes how many events are ahead. */
void poller_update_coverage(struct poller *poller);
/* Forgets all progress, and goes on as if the last poll had begun at this time. */
void poller_set_cursor(struct poller *poller, int64_t cursor);

void poller_end_poll(struct poller *poller);
bool poller_has_active_chains(const struct poller *poller);
/* The retry of a chain that Stripe has refused; all zero if there is none. */
const struct retry *poller_refusal(const struct poller *poller);

/* Whether so many events or changes are waiting that they take more than a moment. */
bool events_have_backlog(const struct events *events);
