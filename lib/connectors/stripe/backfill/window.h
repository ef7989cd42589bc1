/*
 * Windows, and the policy by which they are split. No I/O.
 *
 * A list can only be paged one request after another, so using the whole rate takes several chains.
 * Each split costs about one request, for the two pages that end up part empty. So a window is
 * split only when tokens are going unused, and only as often as the pages stored so far pay for.
 */
#pragma once

#include "connectors/stripe/core/retry.h"

/* A span of `created` seconds that one chain of requests is listing, newest first. */
struct window {
    int64_t gte, lt; /* the query's bounds, which are 0 and NO_BOUND where it has none */
    size_t pass;
    char *cursor;      /* owned; NULL until a page has been read with exactly these bounds */
    int64_t cursor_at; /* the second that it has come down to; 0 if unknown */
    int64_t cut;       /* what is older belongs to another window */

    int64_t span;  /* the seconds that its last page covered; 0 before the first */
    bool cautious; /* a window split from it was nearly empty */
    int id, split_from, pages;

    int shrinks;       /* how many times its pages have been made smaller, since Stripe failed */
    int pages_to_grow; /* after this many more, they are made larger again */
    bool tests_cursor; /* its next request leaves the cursor out, to learn if that is refused */
    struct retry retry;

    struct request request;
    struct listing *listing;
    struct window *next;
};

/* What a listing has spent and gained in this run. */
struct split_tally {
    int64_t requests, rows, splits;
    int64_t most_windows; /* that were open at once */
};

bool window_split_is_affordable(const struct split_tally *tally);
/* Notes a split, after which there are so many `windows`. */
void window_count_split(struct split_tally *tally, int64_t windows);
/* The seconds that it has yet to cover. `oldest` is a guess of the time of the oldest object. */
int64_t window_time_left(const struct window *window, int64_t oldest, int64_t now);
/* The parts of a span that no window has yet to list, as {"gte", "lt"}, oldest first. */
json_t *window_gaps(const struct window *windows, int64_t gte, int64_t lt);
/* The window most worth splitting, or NULL. */
struct window *window_choose(struct window *windows, int64_t oldest);
/* Moves the older part of `from`, which window_choose has picked, into `older`. */
void window_split(struct window *from, int64_t oldest, struct window *older);

int64_t window_page_size(const struct window *window);
/* False if its pages have one object already. */
bool window_shrink_page(struct window *window);
/* The oldest second that it is to list, and how many seconds it has left to list. */
int64_t window_bottom(const struct window *window);
int64_t window_width(const struct window *window, int64_t now);
/* Moves the older half of what is left into `older`. Each then asks for its own half alone. */
void window_halve(struct window *from, int64_t now, struct window *older);

/* Notes a page that ran from `newest` to `last`, and takes `cursor` over. */
void window_advance(struct window *window, char *cursor, int64_t newest, int64_t last);
/* Starts again without the cursor: at its second if the list can be `bounded`, else at the top. */
void window_drop_cursor(struct window *window, bool bounded);

/* `top` is written in place of NO_BOUND, since the reference's format has no open end. */
json_t *window_to_json(const struct window *window, int64_t top);
void window_from_json(struct window *window, const json_t *json);
