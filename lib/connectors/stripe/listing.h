/*
 * A listing pages through one top-level list on behalf of its members: the stream itself, its
 * children, or both. Each member saves the listing's state under its own key, and those with equal
 * states share a listing again in the next run; so a stream that is added later is loaded alone.
 */
#pragma once

#include "connectors/stripe/errand.h"
#include "connectors/stripe/window.h"

struct member {
    const struct resource *resource;
    bool inline_prices; /* it stands for the prices embedded in this resource, not for its stream */
    char *key;          /* in the checkpoint */
    int64_t serial;     /* tells this load of the stream from earlier ones */
    /* Why it is skipped, or was not read by a job: {"code", "reason", "hint", "since", "due"}. */
    json_t *blocked;
    int64_t skipped_since; /* kept while a skipped stream is tried again; else 0 */
};

enum round_kind {
    ROUND_NONE,
    ROUND_LOAD,   /* the first */
    ROUND_RELIST, /* all of it again */
    ROUND_SWEEP,  /* the same, to find changes that have no event */
    ROUND_RECENT, /* the recent past only, for the same reason */
};

/* What is remembered from one round to the next. Times are Stripe's. */
struct history {
    int64_t listed_at, swept_at; /* when the last whole round began, and the last of any kind */
    int64_t floor;               /* a limited load went no further back */
    int64_t cost;                /* the requests of a whole round */
    int64_t look;                /* the account's, when the last round began */
    int64_t sweep_interval, digest;
    int64_t pending_from, pending_due; /* the oldest pending object, and the first to settle */
    int64_t lost_at, lost_through; /* when an errand was last dropped, and their lowest `through` */
};

enum check {
    CHECK_NONE,     /* no stored row can be missing from the round */
    CHECK_ASK,      /* Stripe is asked about each that it left out */
    CHECK_LEFTOVER, /* after that, in a comparison: children that their parent's set lacks */
};

/* The round under way. */
struct round {
    enum round_kind kind;
    int64_t gte, lt;
    int64_t stamp; /* no page of it has a lower one */
    int64_t look, rows, requests, digest, newest;
    int64_t pending_from, pending_due;
    int64_t checks; /* an enum check */
};

struct listing {
    TAILQ_ENTRY(listing) link;
    struct scope scope;
    const struct resource *root;
    const struct choice *choice;      /* the range and limit, which all members share */
    const char *expands;              /* a list that the root's pages must embed; or NULL */
    bool per_parent;                  /* it costs a request for each parent */
    const struct relist_request *job; /* the resync or verify that it is for; or NULL */
    struct member *members;
    size_t member_count;

    struct history history;
    struct round round;
    struct window *windows;
    /* The re-list that is owed for dropped errands. A round under way waits until it is due. */
    struct retry relist;
    char *checking, *checked_id; /* how far the check has come: a member's key, and an id */

    struct split_tally splits;
    int window_ids, restarts, halvings_in_a_row;
    bool changed;  /* since it was last saved */
    bool given_up; /* for this run */
};

TAILQ_HEAD(listing_list, listing);

/* plan.c: which streams share a listing */

/* `job` is NULL for the account's own listings. */
void listings_plan(struct account *account, const struct relist_request *job);
/* Has the blocked members whose pause is over loaded anew. */
void listings_retry(struct account *account);
/* Has the account's refused pages and errands tried at once. */
void listings_retry_now(struct account *account);
/* The account's own listing of the resource, or NULL. */
const struct listing *listings_find(const struct account *account, const struct resource *resource);
void listing_free(struct listing *listing);

/* listing_state.c: its place in the checkpoint */

/* A new reference; NULL if it has none, or that is of other fields, another job or engine. */
json_t *member_stored_state(const struct account *account, const struct member *member,
                            const struct relist_request *job);
/* Whether the numbers of a stored state, which a caller may have written, are safe to use. */
bool state_is_in_range(json_t *state);
/* Takes a member's state, which may be NULL. */
void listing_restore(struct listing *listing, const json_t *state);
json_t *listing_member_state(const struct listing *listing, const struct member *member);
void listing_save(struct listing *listing);
/* Whether they have come equally far. */
bool listings_are_level(const struct listing *a, const struct listing *b);

/* member.c: its members' status */

/* Whether a job could not read it, though the account does not skip it. */
bool member_has_failed(const struct listing *listing, const struct member *member);
bool listing_has_readable_members(const struct listing *listing);
/* Whether all its members are skipped, even if they are just being tried again. */
bool listing_is_skipped(const struct listing *listing);
void listing_announce(const struct listing *listing);
/* Has the listing and the events want the member's objects, unless it is blocked. */
void listing_update_scopes(struct listing *listing, const struct member *member);
/* Takes the members at or below `resource` out of a job's listing, as not read. */
void listing_block(struct listing *listing, const struct resource *resource, const json_t *cause);
/* After a refused page: takes out the members that may be skipped. It may free the windows. */
void listing_skip_members(struct listing *listing, const struct reply *reply, struct retry retry);

/* schedule.c: when it goes round again, and over what */

int64_t listings_relist_interval(const struct account *account);
/* Stripe's time at which the next round is due. */
int64_t listing_due_at(const struct listing *listing);
void listing_start_if_due(struct listing *listing, int64_t now);
/* Notes what the schedule needs to know of an object on one of its pages. */
void listing_observe(struct listing *listing, struct slice object, int64_t created);
void listing_end_round(struct listing *listing);
/* Stands in for an errand that is dropped: lists the streams at and below `resource` again. */
void listings_owe_relist(struct account *account, const struct resource *resource, json_t *cause,
                         int64_t through);
/* The reads of 30 days in which nothing happens. */
double listing_idle_reads(const struct listing *listing);

/* listing.c: the round's requests */

struct window *listing_add_window(struct listing *listing);
void listing_end_window(struct listing *listing, struct window *window);
void listing_drop_windows(struct listing *listing);
/* Whether its list can be bounded by `created`. */
bool listing_can_split(const struct listing *listing);
/* The most objects that a round may list. */
int64_t listing_limit(const struct listing *listing);
/* Sends one request, or takes one step, if it can. */
bool listing_pump(struct listing *listing);
bool listing_is_active(const struct listing *listing);
/* Whether its round cannot go on until owed work is tried again. */
bool listing_is_refused(const struct listing *listing);
double listing_fraction(const struct listing *listing);

/* page_fault.c */

/* Takes a failed page, or the answer to a window that `tests_cursor`. */
void listing_take_fault(struct listing *listing, struct window *window, const struct reply *reply);

/* watermark.c */

/* The time up to which its streams are complete without the round under way; 0 if unknown. */
int64_t listing_through(const struct listing *listing);

/* absence.c: the rows that the round left out */

/* Whether any member has a stored row whose stamp is at least `from`. */
bool listing_has_rows(struct listing *listing, int64_t from);
/* Takes up the next few of them. False when there are no more. */
bool listing_check_stale_rows(struct listing *listing);
