/*
 * The backfill's types. A listing pages through one top-level list for its selected streams: the
 * list's own stream, its children, or both. One trip through the list is a walk. Each stream saves
 * the listing's state under its own key, and streams with equal states share a listing again in the
 * next run, so a stream that is added later loads alone. A listing owns its streams, windows and
 * fetches.
 */
#pragma once

#include "connectors/stripe/backfill/window.h"
#include "connectors/stripe/core/account.h"

#define OVER_ALLOWANCE "read_allowance" /* the code of a walk that allowance.h holds back */

/* Why a stream is skipped, or why a requested re-list could not read it. */
struct stream_block {
    char *code, *reason, *hint;
    int64_t since, due; /* the first refusal, and the next attempt */
};

struct selected_stream {
    const struct resource *resource;
    const struct resource *via;   /* the view that it is read through; NULL for its own list */
    char *key;                    /* in the checkpoint */
    int64_t serial;               /* distinguishes this load of the stream from earlier ones */
    struct stream_block *blocked; /* NULL while the stream is read */
    int64_t skipped_since;        /* kept while a skipped stream is retried; else 0 */
    int64_t mended;               /* by the last scheduled re-list; see drift_check.h */
};

enum walk_kind {
    WALK_NONE,
    WALK_LOAD,   /* the first load */
    WALK_RELIST, /* the whole list again */
    WALK_SWEEP,  /* the whole list again, to find changes that have no event */
    WALK_RECENT, /* a sweep of recent objects only */
};

/* What a listing remembers from one walk to the next. Times are Stripe's. */
struct history {
    int64_t listed_at, swept_at; /* when the last whole walk began, and the last of any kind */
    int64_t floor;               /* a limited load went no further back */
    int64_t cost;                /* the requests of a whole walk */
    int64_t scan;                /* the account's counter when the last walk began */
    int64_t sweep_interval, digest;
    int64_t deep_at;      /* when the last sweep began that went days back */
    int64_t spared_at;    /* when the last walk began that left unlisted rows to the events */
    int64_t checked_at;   /* `listed_at` from before such walks, if any row may be unlisted; or 0 */
    int64_t wants_relist; /* 1 if its rows refer to a stream that has been loaded since */
    int64_t lost_at, lost_through; /* when a fetch was last dropped, and the lowest `through` */
};

/* The stages of the checks that end a walk. The numbers are stored. */
enum check {
    CHECK_NONE,     /* the walk cannot have missed a stored row */
    CHECK_ASK,      /* ask Stripe about each stored row that the walk did not see */
    CHECK_LEFTOVER, /* then, if the walk compares: delete children that their parent's set lacks */
    CHECK_DRIFT,    /* then count the mended rows that no event explains */
};

/* What a WALK_RECENT is for. The numbers are stored. */
enum sweep_purpose {
    SWEEP_NEWEST, /* new objects */
    SWEEP_DEEP,   /* also edits to those of the last days */
    SWEEP_TIMER,  /* rows that the clock has turned; it need not reach the present */
};

/* What a walk does about the archived rows that it has not seen. The numbers are stored. */
enum archived_check {
    ARCHIVED_UNDECIDED,
    ARCHIVED_SPARED, /* they are the rows that no list has ever shown */
    ARCHIVED_ASKED,
};

/* The walk under way. */
struct walk {
    enum walk_kind kind;
    int64_t gte, lt;
    int64_t stamp; /* a lower bound on the stamps of its pages */
    int64_t scan, rows, requests, digest, newest;
    int64_t purpose;        /* an enum sweep_purpose */
    int64_t checks;         /* an enum check */
    int64_t number;         /* NO_WALK unless it writes only what differs; see comparing.h */
    int64_t stored_through; /* when it began, all events up to this time were applied; or 0 */
    int64_t drift_pages;    /* of events that the drift check has read */
    int64_t unlisted;       /* the root's referenced_unlisted_digest when it began */
    int64_t archived;       /* an enum archived_check */
};

/* The drift check under way. It starts over in each run. */
struct drift_check {
    json_t *suspects; /* by id, and then by stream key: a count of mended rows; NULL until begun */
    char *cursor;
    bool is_over;
    struct request request;
};

struct listing {
    TAILQ_ENTRY(listing) link;
    struct backfill *backfill;
    struct account *account;
    struct fetch_queue fetches;
    const struct resource *root;
    const struct resource *first_list;   /* the list or view that it was made for */
    const struct selection *selection;   /* the range and limit, which all its streams share */
    const char *expands;                 /* a list that the root's pages must embed; or NULL */
    const json_t *expands_within;        /* the fields to expand in that list's objects */
    bool is_view;                        /* its streams are read through views */
    bool is_rationed;                    /* see allowance.h */
    bool per_parent;                     /* the listing costs a request for each parent */
    const struct relist_request *relist; /* the requested resync or verify; NULL if it is regular */
    const struct relist_request *range;  /* the same, if the walk keeps to its range */
    struct selected_stream *streams;
    size_t stream_count;

    struct history history;
    struct walk walk;
    struct window *windows;
    /* The re-list that is owed for dropped fetches. A walk under way pauses until it is due. */
    struct retry owed_relist;
    char *checking, *checked_id; /* the deletion check's position: a stream's key, and an id */
    json_t *unchecked;           /* the rows that follow that position, last first; or NULL */
    struct drift_check drift;

    struct split_tally splits;
    int window_ids, restarts, halvings_in_a_row;
    bool changed;  /* since the listing was last saved */
    bool given_up; /* for this run */
};

/* The account's payments in the last 30 days, as far as they have been counted in this run. */
struct transaction_count {
    int64_t count, since;
    char *cursor;
    bool is_complete;
    struct request request;
};

/* All listings of one account. */
struct backfill {
    struct account *account;
    const struct backfill *platform; /* NULL for the key's own account */
    TAILQ_HEAD(, listing) listings;
    json_t *serials;  /* the platform's current serials, by stream key */
    json_t *followed; /* by stream that others refer to: its serial; see referrers.h */
    struct transaction_count transactions;
    int64_t serial;         /* the last that was given to a stream */
    int64_t serial_in_use;  /* the highest that a stream has */
    int64_t scheduled_at;   /* when walks were last started; 0 until Stripe's time is known */
    int64_t stamp_at_start; /* the account's highest stamp at that moment */
    int64_t assumed_at;     /* the latest `at` of implied_assume_events in this run */
    bool has_relist;        /* the listings of the requested re-list are planned */
    bool has_listed;        /* a load or re-list has ended since the last poll began */
};

/* Copies the strings. */
struct stream_block *stream_block_new(const char *code, const char *reason, const char *hint,
                                      int64_t since, int64_t due);
void stream_unblock(struct selected_stream *selected);

/*
 * Whether a stream that nobody named waits for the read allowance. Nothing is wrong, so it shows as
 * skipped and is not owed. Unlike a blocked one, it keeps its place and follows its events.
 */
bool stream_is_deferred(const struct listing *listing, const struct selected_stream *selected);
/* A skipped stream stays skipped during a retry, until Stripe returns a page. */
bool stream_is_skipped(const struct listing *listing, const struct selected_stream *selected);

/* The stream's entry, for that re-list or for none; or NULL. Also sets `listing`, unless NULL. */
struct selected_stream *listings_find_stream(const struct backfill *backfill,
                                             const struct resource *resource,
                                             const struct resource *via,
                                             const struct relist_request *relist,
                                             struct listing **listing);
/* The regular listing of the resource's own list; or NULL. */
const struct listing *listings_find(const struct backfill *backfill,
                                    const struct resource *resource);
/* Frees what the checks at the end of a walk hold in memory. */
void listing_reset_checks(struct listing *listing);
/* The listing must not be in its backfill's list. */
void listing_free(struct listing *listing);

struct window *listing_add_window(struct listing *listing);
/* Reports the window's range as complete, and frees the window. */
void listing_end_window(struct listing *listing, struct window *window);
void listing_drop_windows(struct listing *listing);
/* Whether a load or a re-list is under way. */
bool listing_is_loading(const struct listing *listing);
/* Whether the list can be bounded by `created`. */
bool listing_can_split(const struct listing *listing);
/* The most objects that a walk may list. */
int64_t listing_limit(const struct listing *listing);
/* Whether the walk can do more in this run. */
bool listing_is_active(const struct listing *listing);
/* Whether the walk is stuck until refused work is retried. */
bool listing_is_refused(const struct listing *listing);
/* Whether so many fetches are pending that no more pages should be requested. */
bool listing_is_backed_up(const struct listing *listing);
double listing_fraction(const struct listing *listing);

/* The time up to which changes that have events are stored, ignoring pending fetches. */
int64_t listing_announced_through(const struct listing *listing, const struct resource *resource);
/* The same for all changes to the resource. */
int64_t listing_stream_through(const struct listing *listing, const struct resource *resource);
/* The same for all of the listing's streams, without the walk under way; 0 if unknown. */
int64_t listing_through(const struct listing *listing);
