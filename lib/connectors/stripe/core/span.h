/*
 * A span of `created` seconds that one chain of requests lists in full, newest first. A span that
 * has many pages left is split, so that enough chains run to use the rate limit. No I/O.
 */
#pragma once

#include "common/buffer.h"
#include "connectors/stripe/http/reply.h"

enum { MOST_CHAINS = 24 }; /* on one list */

struct span {
    int64_t gte, lt;     /* the filters, which must not change under a cursor; `lt` may be 0 */
    char *cursor;        /* owned; or NULL */
    int64_t low, high;   /* the seconds that are left, both included */
    double page_seconds; /* how many a page has lately covered; 0 before the first */
};

/* The pages and splits of one list's chains in this run. */
struct split_budget {
    int64_t pages, splits;
};

/* Whether one more split, which wastes up to a page, keeps the waste a small share of all. */
bool split_is_affordable(const struct split_budget *budget);

struct span span_between(int64_t low, int64_t high);
void span_release(struct span *span);
/* Goes on after a page whose objects were created from `oldest` to `newest`. Takes `cursor`. */
void span_advance(struct span *span, char *cursor, int64_t newest, int64_t oldest);
/* Drops the cursor, so that the newest second that is left is read again. */
void span_restart(struct span *span);
/* An estimate; 0 before the first page. */
double span_pages_left(const struct span *span);
/* Whether enough pages seem to be left for two chains. */
bool span_can_split(const struct span *span, size_t chains);
/* Returns the older part. `chains` counts the spans that are being read. */
struct span span_split(struct span *span, size_t chains);

/* Appends the filters and the cursor to a list's path. */
void span_add_to_path(const struct span *span, bool v2, struct buffer *path);
void span_to_json(const struct span *span, json_t *object);
struct span span_from_json(const json_t *object);
