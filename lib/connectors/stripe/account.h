/* The work on one Stripe account in one run: its events and its listings, side by side. */
#pragma once

#include "connectors/stripe/events.h"
#include "connectors/stripe/listing.h"

struct account {
    struct reader *reader;
    const char *id;
    bool connected; /* it is not the key's own */
    bool revoked;   /* and has just refused the key */
    bool has_left;  /* and the platform no longer has it, so nothing is owed */
    struct retry revocation;
    int64_t created; /* or 0 */
    /* The checkpoint; for a connected account, its own state (see packed.h). */
    json_t *stored;
    bool changed; /* since its state was last saved */

    struct events events;
    struct listing_list listings;
    struct request clock_request, platform_request;
    bool needs_clock, asks_platform;

    int64_t serial;         /* the last that a member was given */
    int64_t serial_in_use;  /* the highest that a member has */
    int64_t highest_stamp;  /* of all records so far */
    int64_t stamp_at_start; /* the same, when rounds were last started */
    int64_t relist_before;  /* events from before this time are lost */
    int64_t look;           /* counts the runs that have wanted every stream looked at */
    int64_t retries;        /* counts the runs that have wanted all refused work tried at once */
    int64_t scheduled_at;   /* when rounds were last started; 0 until the time is known */
    bool reschedules;       /* rounds may have fallen due since */
    bool retries_now;       /* this is such a run */
    bool must_catch_up;     /* no other run is to follow, so this one fails if it cannot poll */
    bool has_job;
    bool has_listed; /* a long round has ended since the last poll began */
    uint64_t recent_prices[1024];
};

struct account_start {
    const char *connected_id; /* NULL for the key's own account */
    json_t *stored;           /* a reference is kept */
    bool looks;               /* at every stream now, also at those that failed */
    bool for_pushes;          /* so it makes no request unless something is due */
};

void account_init(struct account *account, struct reader *reader,
                  const struct account_start *start);
void account_release(struct account *account);

/* Sends one request, or takes one step, if it can. */
bool account_pump(struct account *account);
/* Whether it can do more in this run; and whether anything is left undone. */
bool account_is_active(const struct account *account);
bool account_is_unfinished(const struct account *account);
/* Whether each first load is over, or has come as far as Stripe lets it. */
bool account_is_loaded(const struct account *account);
/* Whether its listings for the reader's job are over. */
bool account_has_done_job(const struct account *account);
/* The seconds until it next has something to do. `retry_due` is that of its watermark. */
double account_due_in(const struct account *account, int64_t retry_due);
/* If no stream at all can be read, why one cannot: a member's `blocked`. Else NULL. */
const json_t *account_refusal_of_all(const struct account *account);
/* Its part of the global state. For `brief`, see known_to_json. */
json_t *account_state(const struct account *account, bool brief);
/* Saves the listings that have moved on. */
void account_save_listings(struct account *account);

/* For its parts. */

struct endpoint account_endpoint(const struct account *account, const char *path,
                                 enum answer_kind answer);
/* Fails the read or notes a revocation. False if Stripe has refused only what was asked for. */
bool account_take_failure(struct account *account, const struct reply *reply);
/* Has all streams listed again that were last listed before this time. */
void account_relist(struct account *account, int64_t before);
