/*
 * Errands are the requests that a page or an event leaves to be made: fetching one object, or
 * listing one parent's children. They are saved in their owner's state, so that its cursor can move
 * on at once and a run can stop at any point. One that Stripe refuses is owed until it is done.
 */
#pragma once

#include "connectors/stripe/retry.h"

#include <sys/queue.h>

struct account;
struct listing;

/* Where the objects that a listing or the events bring in are to go. */
struct scope {
    struct account *account;
    struct listing *listing; /* NULL for the events' */
    bool *wanted;            /* by resource index */
    bool wants_inline_prices;
    bool compares; /* its records are compared with the stored rows, for `verify` */

    TAILQ_HEAD(errand_list, errand) errands, refused;
    size_t errand_count, refused_count;
    int refusals_in_a_row;
    int64_t requests; /* that its errands have made */
    bool *changed;    /* its owner's: the errands are part of that one's state */
};

struct errand_order {
    const struct resource *resource;
    const char *id; /* NULL to list the children of `parent_id` */
    const char *parent_id;
    const char *path;     /* where a thin event says that the object is; or NULL */
    int64_t event_at;     /* the time of the event that prompted it; or 0 */
    int64_t through;      /* its stream is complete up to this time without it; 0 if unknown */
    int64_t second;       /* with no id and no parent: list the objects created then, */
    size_t pass;          /* in this pass */
    bool after_that_time; /* wait until that second is over, so that the stamp is higher */
};

void scope_init(struct scope *scope, struct account *account, bool *changed);
void scope_release(struct scope *scope);
/* Whether the resource, or one below it, is wanted. */
bool scope_reaches(const struct scope *scope, const struct resource *resource);

/* Joins an errand that is the same and has not begun. */
void errands_add(struct scope *scope, const struct errand_order *order);
/* Sends one request if it can. */
bool errands_pump(struct scope *scope);
/* Whether any can still be done in this run. */
bool errands_are_active(const struct scope *scope);
/* Whether any is left, apart from those that are owed. */
bool errands_are_unfinished(const struct scope *scope);
/* Drops those that lead to nothing that is wanted. */
void errands_prune(struct scope *scope);

/* errand_owed.c */

void errands_retry_now(struct scope *scope);
/* Moves the refused errands of a listing whose round is over. None of them may be in flight. */
void errands_hand_over(struct scope *from, struct scope *to);
/* A job owes nothing: the streams of its refused errands count as not read. */
void errands_block_their_streams(struct scope *scope);
/* Adds the errands that hold the resource's stream back. */
void errands_tally(const struct scope *scope, const struct resource *resource,
                   struct owed_tally *tally);
/* NULL if there are none. */
json_t *errands_to_json(const struct scope *scope);
void errands_from_json(struct scope *scope, const json_t *json);
