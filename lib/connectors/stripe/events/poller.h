/*
 * Polls an account's event lists, and decides when. A refused poll keeps its cursor and is retried;
 * if the refusal lasts, the list is marked as denied and the backfill sweeps instead.
 */
#pragma once

#include "connectors/stripe/events/events.h"

/* Restores the state that events_save wrote, from the account's checkpoint. */
void events_init(struct events *events, struct account *account);
void events_release(struct events *events);
void events_save(const struct events *events, json_t *state, bool brief);

/* Whether it is settled from when events are followed. Listing earlier could miss a change. */
bool events_fix_start(struct events *events, int64_t now);
/* Makes the next poll apply all events after this time, even those that were applied before. */
void events_rewind(struct events *events, int64_t after);
void events_start_poll(struct events *events);
/* Sends one request if it can. */
bool events_pump(struct events *events);
/* Seconds until the next poll is due; INFINITY if polling is off. */
double events_poll_due_in(const struct events *events);
/* The longest time between successful polls; INFINITY if polling is off. */
double events_longest_interval(const struct events *events);
/* How many polls an idle account takes in 30 days. */
double events_idle_reads(const struct events *events);
/* Whether more can be done in this run. */
bool events_are_active(const struct events *events);
bool events_are_unfinished(const struct events *events);
/* Fills in the warning for an event list that Stripe refuses. */
void events_explain_refusal(struct error *warning, const char *account_id, const json_t *cause);
