#include "connectors/stripe/core/span.h"

#include "common/json.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

/* A split wastes about half a page, so each part must be worth this many. */
enum { FEWEST_PAGES = 6 };

enum { FREE_SPLITS = 3, PAGES_FOR_A_SPLIT = 9 };

bool split_is_affordable(const struct split_budget *budget)
{
    return budget->splits < FREE_SPLITS + budget->pages / PAGES_FOR_A_SPLIT;
}

struct span span_between(int64_t low, int64_t high)
{
    return (struct span){.gte = low, .lt = high + 1, .low = low, .high = high};
}

void span_release(struct span *span)
{
    free(span->cursor);
    span->cursor = NULL;
}

void span_advance(struct span *span, char *cursor, int64_t newest, int64_t oldest)
{
    free(span->cursor);
    span->cursor = cursor;
    if (!oldest)
        return;

    bool is_first = span->page_seconds == 0;
    double covered = is_first ? (double)MAX(newest - oldest, 1)
                              : (span->page_seconds + (double)MAX(span->high - oldest, 0)) / 2;

    span->page_seconds = fmax(covered, 0.01);
    span->high = MIN(span->high, oldest);
}

void span_restart(struct span *span)
{
    span_release(span);
    *span = span_between(span->low, span->high);
}

double span_pages_left(const struct span *span)
{
    return span->page_seconds > 0 ? (double)(span->high - span->low) / span->page_seconds : 0;
}

bool span_can_split(const struct span *span, size_t chains)
{
    return chains < MOST_CHAINS && span_pages_left(span) >= 2 * FEWEST_PAGES;
}

/*
 * Objects come in bursts, so the older half of a long span is often empty. The cut is therefore a
 * few pages down, where the burst most likely goes on. The new span is split in its turn.
 */
struct span span_split(struct span *span, size_t chains)
{
    double pages = fmin(span_pages_left(span) / 2, FEWEST_PAGES + 2 * (double)chains);
    int64_t cut = MAX(span->high - (int64_t)(pages * span->page_seconds), span->low + 1);
    struct span older = span_between(span->low, cut - 1);

    span->low = cut;
    return older;
}

void span_add_to_path(const struct span *span, bool v2, struct buffer *path)
{
    path_add_created(path, v2, "gte", span->gte);
    if (span->lt)
        path_add_created(path, v2, "lt", span->lt);
    path_continue(path, v2, span->cursor);
}

void span_to_json(const struct span *span, json_t *object)
{
    json_set_nonzero(object, "gte", span->gte);
    json_set_nonzero(object, "lt", span->lt);
    json_set_nonzero(object, "low", span->low);
    json_set_nonzero(object, "high", span->high);
    json_object_set_new(object, "after", span->cursor ? json_string(span->cursor) : NULL);
}

struct span span_from_json(const json_t *object)
{
    return (struct span){.gte = json_int_or(object, "gte", 0),
                         .lt = json_int_or(object, "lt", 0),
                         .cursor = xstrdup(json_text(object, "after")),
                         .low = json_int_or(object, "low", 0),
                         .high = json_int_or(object, "high", 0)};
}
