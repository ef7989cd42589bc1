/*
 * Changes that Stripe does not announce on the object itself, by the rules of quirks.json: those
 * that an event on another object implies, and those that the clock will make. Each becomes a
 * change, a search for embedded copies, or a timer, and is saved with the account.
 */
#pragma once

#include "connectors/stripe/core/records.h"

/* Whether the event, a whole one from /v1/events, may imply a change to a wanted stream. */
bool implied_event_matters(struct account *account, struct slice event);
/* `account` is the one whose event it is, whether or not the event's own stream is selected. */
void implied_take_event(struct account *account, struct slice event);
/* For an event of a connected account that the pipeline does not follow. */
void implied_take_foreign_event(struct account *platform, struct slice event);
/*
 * For a connected account whose events cannot be read, and which a listing has brought from the
 * time `through` up to `at`: fetches the platform's rows that its events might have changed.
 */
void implied_assume_events(struct account *account, int64_t through, int64_t at);

/* For a child that was read after an event on its parent, which may not have had room for it. */
void implied_take_child(struct account *account, const struct resource *resource,
                        struct slice object, const struct origin *origin);
/* For an object that is stored. */
void implied_set_timers(struct account *account, const struct resource *resource,
                        struct slice object, const struct origin *origin);
