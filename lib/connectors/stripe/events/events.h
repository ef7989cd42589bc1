/* The state of following one account's events, which the files of this folder work on. */
#pragma once

#include "connectors/stripe/core/changes.h"
#include "connectors/stripe/events/event_dedup.h"
#include "connectors/stripe/events/late_events.h"

/* What a chain of pages has shown of the events' order. All zero at first. */
struct event_order {
    /* By object: the time of its newest event in these pages, negated if two events share it. */
    json_t *newest;
    int64_t unsure_second; /* `newest` may lack events of this second */
};

/* A chain of requests for events: the first page of a poll, or a part of what that left to read. */
struct event_chain {
    TAILQ_ENTRY(event_chain) link;
    struct poller *poller;
    struct span span;
    struct event_order order;

    int64_t began;      /* when its poll began */
    int64_t holds;      /* the cursor stays here while it has events to apply; or 0 */
    int64_t new_from;   /* no poll has read its events from this time on; 0 if all were read */
    int64_t apply_from; /* its older events are only compared, in the check for late ones */
    int64_t count_to;   /* those from `apply_from` up to this time are counted for that check */
    int overlap_pages;  /* that it has read within `events_overlap` of `began` */
    enum lane_kind lane;

    bool is_active; /* false after a refusal, until the next poll */
    int restarts;
    int64_t page_size;
    struct retry retry;
    struct request request;
};

enum { OVERLAP_LIMIT = 9 };

/* The events that a poll has read, and that the next one's overlap will show again. */
struct overlap {
    bool is_quiet; /* the poll found no news, and all those events are here */
    size_t count;
    struct overlap_event {
        int64_t created;
        uint64_t hash; /* of its id */
    } events[OVERLAP_LIMIT];
};

/*
 * Polls one of Stripe's two event lists. A poll asks for the newest page. If there are more, it
 * leaves them to other chains, so that the next poll need not wait for them.
 */
struct poller {
    struct events *events;
    struct event_coverage *coverage; /* in the account, where the backfill reads it */
    bool v2;
    bool needed;  /* a selected stream has events in this list */
    bool enabled; /* needed, and this run polls */

    struct event_chain head; /* is_active while a poll is wanted */
    TAILQ_HEAD(, event_chain) chains;
    size_t chain_count;
    struct split_budget budget;
    int64_t polled_at;  /* when the last poll began */
    int64_t settled;    /* older events have been read once their `events_overlap` was over */
    int64_t read_to;    /* all events that were listed by this time are read, or left to a chain */
    int64_t busy_until; /* until then the overlap holds too many pages for each poll to read */
    struct late_events late;
    struct overlap overlap; /* of this run's last poll */

    bool reaches_back;  /* the head's request covers the check for late events */
    bool reads_overlap; /* the next poll reads all of its overlap, however many pages that takes */
    bool given_up;      /* for this run */
};

struct events {
    struct account *account;
    struct event_dedup dedup;
    struct poller pollers[2];  /* v1 and v2 */
    double interval;           /* between polls, unless the config fixes it */
    int64_t polled_ms;         /* by the local clock, which only schedules polls */
    int64_t first_polled_at;   /* when this run's first poll began; or 0 */
    bool saw_news, has_polled; /* since the interval was last set */
    unsigned turn;

    /* Gives, by resource index, when the latest full listing began. The caller frees the result. */
    int64_t *(*listed_at)(const void *context);
    const void *context;
};
