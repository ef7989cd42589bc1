/* The state of following one account's events, which poller.h and apply.h work on. */
#pragma once

#include "connectors/stripe/core/account.h"
#include "connectors/stripe/events/event_dedup.h"

/* Polls one of Stripe's two event lists. Each poll pages from the newest event down. */
struct poller {
    struct events *events;
    struct event_coverage *coverage; /* in the account, where the backfill reads it */
    bool v2;
    bool needed;  /* a selected stream has events in this list */
    bool enabled; /* needed, and this run polls */

    bool polling;
    int64_t began;  /* when the current poll began; 0 until its first page */
    char *after;    /* the paging cursor */
    int64_t second; /* the time of the oldest event that the poll has reached */
    /* By object: the time of its newest event in this poll, negated if two events share it. */
    json_t *newest;
    int64_t unsure_second; /* `newest` may lack events of this second */

    int restarts;
    int64_t page_size;
    struct retry retry;
    bool given_up; /* for this run */
    struct request request;
};

struct events {
    struct account *account;
    struct event_dedup dedup;
    struct poller pollers[2]; /* v1 and v2 */
    double interval;          /* between polls, unless the config fixes it */
    int64_t polled_ms;        /* by the local clock, which only schedules polls */
    bool saw_news;            /* in the current poll */
};
