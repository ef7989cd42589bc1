/* Following one account's changes: polling its events, and applying those and pushed ones. */
#pragma once

#include "connectors/stripe/errand.h"
#include "connectors/stripe/known.h"

/* Follows one of the two lists of events, each poll from the newest down. */
struct poller {
    struct events *events;
    bool v2, needed, enabled; /* it is needed if a selected stream has its events */
    int64_t cursor;           /* Stripe's time when the last whole poll began */

    bool polling;
    int64_t began;  /* of the poll under way; 0 until its first page */
    char *after;    /* its paging cursor */
    int64_t second; /* that it has come down to */
    /* By object, the second of its newest event in this poll; negative if two share it. */
    json_t *newest;
    int64_t unsure_second; /* `newest` has lost events of this second */

    int restarts;
    int64_t page_size;
    struct retry retry;
    bool denied; /* it is refused, and sweeps stand in for it */
    bool given_up;
    struct request request;
};

struct events {
    struct scope scope;
    struct known_events known;
    struct poller pollers[2]; /* v1 and v2 */
    double interval;          /* between polls, when it is adaptive */
    int64_t polled_ms;        /* by this machine's clock, which only times the polls */
    int64_t last_event_at;
    bool saw_news; /* in the poll under way */
};

/* apply.c */

/* Applies a page of the poller's list. */
void events_apply_page(struct poller *poller, struct slice page);
/* Applies an event that came by webhook or WebSocket. */
void events_apply_pushed(struct events *events, struct slice event);
/* Whether so many errands wait that no more events should be taken in. */
bool events_are_backed_up(const struct events *events);

/* poller.c */

void events_init(struct events *events, struct account *account, const json_t *state);
void events_release(struct events *events);
void events_save(const struct events *events, json_t *state, bool brief);

/* Has the next poll apply all events after this time, also those that it has applied before. */
void events_rewind(struct events *events, int64_t after);
void events_start_poll(struct events *events);
/* Sends one request if it can. */
bool events_pump(struct events *events);
/* The seconds until the next poll is due; INFINITY if there is none. */
double events_poll_due_in(const struct events *events);
/* The longest time between polls while all is well; INFINITY if there are none. */
double events_longest_interval(const struct events *events);
/* The polls of 30 days in which nothing happens. */
double events_idle_reads(const struct events *events);
/* Whether it can do more in this run; and whether anything is left undone. */
bool events_are_active(const struct events *events);
bool events_are_unfinished(const struct events *events);
/* The warning for a refused list of events. */
void events_explain_refusal(struct error *warning, const char *account_id, const json_t *cause);
/* Whether Stripe has events for some of the resource's changes. */
bool events_announce(const struct resource *resource);
/* Whether all changes to the resource are learnt of through events. */
bool events_cover(const struct events *events, const struct resource *resource);
