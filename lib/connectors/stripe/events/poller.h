/*
 * Follows an account's events: decides when to poll, and in what order polls, fresh changes and
 * the backlog get the requests.
 */
#pragma once

#include "connectors/stripe/events/poll_request.h"

/* Restores the state that events_save wrote, from the account's checkpoint. */
void events_init(struct events *events, struct account *account,
                 int64_t *(*listed_at)(const void *context), const void *context);
void events_release(struct events *events);
/* Adds to the account's global state, which must be the next state to be queued. */
void events_save(const struct events *events, json_t *state, bool brief);

/* Whether it is settled from when events are followed. Listing earlier could miss a change. */
bool events_fix_start(struct events *events, int64_t now);
/* Makes the next poll apply all events after this time, even those that were applied before. */
void events_rewind(struct events *events, int64_t after);
void events_start_poll(struct events *events);
/* Whether a poll's first page has yet to come. */
bool events_await_poll(const struct events *events);
/* Whether any page of events has yet to come in this run. */
bool events_are_polling(const struct events *events);
/* Whether changes from before this run's first poll are still being worked off. */
bool events_are_catching_up(const struct events *events);
/* Sends one request, or takes one step, if it can. */
bool events_pump(struct events *events);
/* Seconds until the next poll is due; INFINITY if polling is off. */
double events_poll_due_in(const struct events *events);
/* The longest time between successful polls; INFINITY if polling is off. */
double events_longest_interval(const struct events *events);
/* The adaptive interval after a poll with news. */
double events_shortest_interval(void);
/* The adaptive interval after one more poll with no news. */
double events_interval_after_quiet(double interval);
/* How many polls an idle account takes in 30 days. */
double events_idle_reads(const struct events *events);
/* Whether more can be done in this run. */
bool events_are_active(const struct events *events);
bool events_are_unfinished(const struct events *events);
