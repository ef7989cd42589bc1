/*
 * Searches for embedded copies. When a price changes, Stripe has no event for the subscriptions
 * that embed it, and most lists cannot be filtered by it. So the destination is asked which rows
 * mention its id, a few thousand rows at a time, and those become changes. A search is saved with
 * the account, and holds its stream's watermark back.
 */
#pragma once

#include "connectors/stripe/core/retry.h"

struct copy_search {
    const struct resource *resource; /* whose table is searched */
    json_t *ids;                     /* an array; NULL if there were too many to tell apart */
    int64_t at;                      /* the time of the latest change */
    int64_t through;                 /* the stream is complete up to this time without the search */
    char *after_id;                  /* NULL until the search has begun */
    struct retry retry;              /* while the table is locked */
};

/* A stream has at most two: one under way, and one that collects ids. */
struct copy_searches {
    struct copy_search *all;
    size_t count;
    int64_t *searched_for; /* by resource index: the latest `at` of a search that has begun */
};

/* `state` is the account's. */
void copy_searches_init(struct copy_searches *searches, const json_t *state,
                        const struct resources *resources);
void copy_searches_release(struct copy_searches *searches);
void copy_searches_save(const struct copy_searches *searches, json_t *state,
                        const struct resources *resources);

/* The object `id` changed at that time. Ignored if the resource is not wanted. */
void copy_search_add(struct account *account, const struct resource *resource, const char *id,
                     int64_t at);
/* A row that was read before such a change, but is stored behind the search, is read again. */
void copy_search_check_row(struct account *account, const struct record *record,
                           const struct resource *resource, bool is_payload);
/* Takes one step, if it can. The step waits for the destination. */
bool copy_searches_pump(struct account *account);
/* Whether any search can go on in this run. */
bool copy_searches_are_active(const struct account *account);
void copy_searches_tally(const struct account *account, const struct resource *resource,
                         struct owed_tally *tally);
