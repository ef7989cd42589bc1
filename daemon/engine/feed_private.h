/* The engine's side of a feed: the queue between the source's thread and the writer's. */
#pragma once

#include "engine/destination.h"
#include "engine/feed.h"

#include <sys/queue.h>

enum item_type { ITEM_RECORD, ITEM_CHILD_SET, ITEM_MARK, ITEM_STATE, ITEM_MESSAGE, ITEM_QUERY };

/* What a source asks of the destination. It waits for feed_answer. */
struct query {
    enum { QUERY_STALE_ROWS, QUERY_TALLY, QUERY_CLEAR_MARKS } kind;
    const struct stale_query *stale;
};

/* One allocation, whose strings follow the struct. */
struct item {
    STAILQ_ENTRY(item) link;
    enum item_type type;
    size_t weight; /* the bytes that it holds */
    union {
        struct record record;
        struct child_set set;
        struct mark mark;
        const struct query *query;
        struct {
            const char *name; /* a state's key, or a message's type */
            json_t *json;
            bool with_next;
        };
    };
    char strings[];
};

STAILQ_HEAD(item_list, item);

struct item *item_new_mark(const struct mark *mark);
void item_free(struct item *item);

struct feed_limits {
    double soft_seconds, hard_seconds; /* from now; may be INFINITY */
    int64_t states;
};

/* NULL if no descriptor is left. */
struct feed *feed_new(const struct feed_limits *limits);
void feed_free(struct feed *feed);

/* The writer's side. */

/* The next item. NULL if none comes within `seconds`, or if the feed is closed and empty. */
struct item *feed_next(struct feed *feed, double seconds);
bool feed_is_drained(struct feed *feed);
/* Consumes the answer to the ITEM_QUERY that was taken last. */
void feed_answer(struct feed *feed, json_t *rows);
void feed_set_owed_rows(struct feed *feed, bool has_some);
/* The destination has failed. */
void feed_break(struct feed *feed);

/* From any thread. */

/* The source has returned. */
void feed_close(struct feed *feed);
void feed_stop(struct feed *feed);

/* Why the source was told to stop: "aborted", "state_limit" or "time_limit". */
const char *feed_stop_reason(struct feed *feed);
