/*
 * Estimates how many rows a list has, from a few of its pages. No I/O.
 *
 * Stripe gives no totals, but a page that is bounded by `created` counts one stretch of time
 * exactly. The rows in a gap between two stretches are estimated from the density at its edges, and
 * the next page goes into the gap that is most in doubt. A burst of rows that lies wholly inside a
 * gap is missed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STRETCH_LIMIT = 128 };

struct stretch {
    int64_t gte, lt, oldest;
    double rows;
    double top_density, bottom_density; /* rows a second, at each end */
};

/* Start zeroed, with `gte` set to the start of the range that is to be counted. */
struct row_count {
    int64_t gte;
    struct stretch stretches[STRETCH_LIMIT]; /* newest first */
    size_t count;
};

struct next_page {
    int64_t gte, lt;
    double doubt; /* in rows; 0 if no page is left to ask for */
};

/* Adds the page that these bounds gave. `times` are its rows', newest first, within the bounds. */
void row_count_add(struct row_count *count, int64_t gte, int64_t lt, const int64_t *times,
                   size_t rows, bool has_more);
struct next_page row_count_next(const struct row_count *count);
/* The estimate for a part of the range. */
double row_count_between(const struct row_count *count, int64_t gte, int64_t lt);
/* Whether the pages have covered the whole range. */
bool row_count_is_exact(const struct row_count *count);
/* Whether no page has reached the list's end, so that any number of older rows may exist. */
bool row_count_is_open(const struct row_count *count);
/* Whether the rows come in bursts, of which the pages are likely to have missed some. */
bool row_count_is_bursty(const struct row_count *count);
