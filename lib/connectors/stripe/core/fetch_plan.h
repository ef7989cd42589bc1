/*
 * Chooses between a list page and a single fetch for the entries of a dirty set. No I/O.
 *
 * A page that starts at the newest dirty `created` costs one request, as a single fetch does, and
 * clears all that it covers. So listing is the rule. An object is fetched alone if it is far from
 * the next, since a page is much more work for Stripe, or if pages have failed to show it.
 *
 * A chain claims the entries of one pass between two times, and lists them from the newest down.
 * The claims of a set's chains do not overlap.
 */
#pragma once

#include "connectors/stripe/core/dirty_set.h"
#include "connectors/stripe/core/span.h"

/* What pages have shown of one stream's list in this run. Start with list_shape_of. */
struct list_shape {
    size_t passes;
    bool has_filter;          /* it can be bounded by `created` */
    int64_t page_seconds;     /* the most that a page has covered; 0 before the first */
    double hits;              /* the entries that a page has lately cleared */
    int64_t requests, wasted; /* all that were planned, and the pages that cleared nothing */
    size_t found, missing; /* entries on their pages, and those that were sure to be and were not */
    struct split_budget budget;
    int lone_pages; /* in a row, which a single fetch would have served as well */
    int guesses;    /* entries taken for isolated since the last page */
};

struct chain {
    size_t pass;
    int64_t gte, lt;   /* the claim */
    struct span page;  /* the filters and the cursor of its request */
    uint64_t serial;   /* the caller sets it to the newest change's, as it sends the request */
    size_t idle_pages; /* in a row under this cursor that cleared nothing */
};

struct page_result {
    size_t hits;            /* entries that it has cleared */
    int64_t newest, oldest; /* of its objects */
    char *cursor;           /* taken by chain_take_page; NULL if there are no more */
};

struct list_shape list_shape_of(size_t passes, bool has_filter);

/* Starts a chain on at least `fewest` entries that none of `others` claims. False if there are
 * none. */
bool chain_claim(struct chain *chain, const struct dirty_set *set, struct chain *const *others,
                 size_t count, size_t fewest, int64_t stamp);
/*
 * Moves the entries that are not worth a page to PASS_SINGLE. True if the chain's `page` is now to
 * be requested, and false if the chain is over: it has fewer than `fewest` entries left.
 */
bool chain_plan(struct chain *chain, struct dirty_set *set, struct list_shape *shape, size_t fewest,
                int64_t stamp);
/* Call this after removing the hits. Entries that the page should have shown go to the next pass.
 */
void chain_take_page(struct chain *chain, struct dirty_set *set, struct list_shape *shape,
                     const struct page_result *page);
/* Stripe has refused the chain's page. Its first entry is fetched alone. */
void chain_take_refusal(struct chain *chain, struct dirty_set *set, struct list_shape *shape);
/* Moves the older part of the claim to `older`. False if too little is left to be worth a request.
 */
bool chain_split(struct chain *chain, const struct dirty_set *set, struct list_shape *shape,
                 struct chain *older);
/* Whether `count` entries, with `more` to come, are so dense that listing their range is as cheap.
 */
bool is_worth_collapsing(const struct list_shape *shape, size_t count, double more);
