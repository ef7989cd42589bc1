/*
 * Windows: spans of `created` that are paged in parallel, and the policy for splitting them. No
 * I/O.
 *
 * A list can only be paged sequentially, so using the whole rate limit takes several windows. Each
 * split costs about one request, for the two pages that end up part empty. So a window is split
 * only when rate tokens are going unused, and only as often as the pages stored so far pay for.
 */
#pragma once

#include "connectors/stripe/core/retry.h"

/* A span of `created` seconds that one chain of requests is listing, newest first. */
struct window {
    int64_t gte, lt; /* the query's bounds, which are 0 and NO_BOUND where it has none */
    size_t pass;
    char *cursor;      /* owned; NULL until a page has been read with exactly these bounds */
    int64_t cursor_at; /* `created` of the cursor's object; 0 if unknown */
    int64_t cut;       /* older objects belong to another window */

    int64_t span;  /* seconds covered by the last page; 0 before the first */
    bool cautious; /* a window split from this one was nearly empty */
    int id, split_from, pages;

    int shrinks;       /* how often the page size was reduced after failures */
    int pages_to_grow; /* pages until the page size grows again */
    bool tests_cursor; /* the next request omits the cursor, to see if it is at fault */
    struct retry retry;

    struct request request;
    struct listing *listing;
    struct window *next;
};

/* A listing's requests and rows in this run, which decide whether a split is affordable. */
struct split_tally {
    int64_t requests, rows, splits;
    int64_t most_windows; /* that were open at once */
};

bool window_split_is_affordable(const struct split_tally *tally);
/* Counts a split. `windows` is the number of windows after it. */
void window_count_split(struct split_tally *tally, int64_t windows);
/* The seconds that the window has yet to cover. `oldest` estimates the oldest object's time. */
int64_t window_time_left(const struct window *window, int64_t oldest, int64_t now);
/* The parts of a span that have been listed, as {"gte", "lt"}, oldest first. */
json_t *window_gaps(const struct window *windows, int64_t gte, int64_t lt);
/* The window most worth splitting, or NULL. */
struct window *window_choose(struct window *windows, int64_t oldest);
/* Moves the older part of `from`, which window_choose has picked, into `older`. */
void window_split(struct window *from, int64_t oldest, struct window *older);

int64_t window_page_size(const struct window *window);
/* False if the page size is already 1. */
bool window_shrink_page(struct window *window);
/* The oldest second that the window lists, and how many seconds it has left. */
int64_t window_bottom(const struct window *window);
int64_t window_width(const struct window *window, int64_t now);
/* Moves the older half of what is left into `older`. Each then requests only its own half. */
void window_halve(struct window *from, int64_t now, struct window *older);

/* Notes a page that ran from `newest` to `last`. Takes ownership of `cursor`. */
void window_advance(struct window *window, char *cursor, int64_t newest, int64_t last);
/* Restarts without the cursor: at its second if the list can be `bounded`, else at the top. */
void window_drop_cursor(struct window *window, bool bounded);

/* `top` is written in place of NO_BOUND, since the reference's format has no open end. */
json_t *window_to_json(const struct window *window, int64_t top);
void window_from_json(struct window *window, const json_t *json);
