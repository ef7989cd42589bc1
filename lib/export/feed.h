/*
 * What an export needs of a destination: its tables and its change feed, narrowed to the accounts
 * of one pipeline. See docs/apps.md for `seq` and gaps. Failures are as in engine/destination.h.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* One stream, as one transaction sees it. */
struct feed_position {
    bool is_covered;  /* the pipeline has written the stream, and the feed covers its table */
    bool is_loading;  /* so a row that the table lacks may yet come */
    bool has_changes; /* of any pipeline, after the `seq` that was asked about */
    int64_t seq;      /* the last that was given out */
    int64_t gap;      /* the feed holds every change after this one */
    int64_t mark;     /* the highest that `set_mark` has stored under the name, or -1 */
    int64_t accounts; /* a digest of the pipeline's accounts in the table */
    /* A digest of what was taken out of the stored rows: excluded fields, and erased people. */
    int64_t redactions;
    /* Changes as further objects turn out to be an erased person's, which may leave a gap. */
    int64_t erased_objects;
};

/* Valid only during the visit. */
struct feed_row {
    const char *id, *account_id;
    const char *data; /* a JSON object; NULL for a deletion */
    int64_t seq;      /* of a change; 0 for a row of the table */
};

/* False ends the reading, which then fails with this error. */
typedef bool feed_visitor(void *context, const struct feed_row *row, struct error *error);

struct feed;

struct feed_methods {
    /* Begins a read-only transaction, in which the next two read. Only a failed one has ended. */
    bool (*begin)(struct feed *feed, const char *stream, const char *mark_name, int64_t after,
                  struct feed_position *position, struct error *error);
    bool (*read_rows)(struct feed *feed, const char *stream, feed_visitor *visit, void *context,
                      struct error *error);
    /* The changes in (after, through]. */
    bool (*read_changes)(struct feed *feed, const char *stream, int64_t after, int64_t through,
                         feed_visitor *visit, void *context, struct error *error);
    void (*end)(struct feed *feed);

    /* Records that lines up to `seq` may exist. A backup from before then lacks the record. */
    bool (*set_mark)(struct feed *feed, const char *mark_name, int64_t seq, struct error *error);
    /* Makes the last `seq` that was given out at least this. */
    bool (*raise_seq)(struct feed *feed, int64_t seq, struct error *error);
    void (*close)(struct feed *feed);
};

struct feed {
    const struct feed_methods *methods;
    const char *destination_id;
    const char *account_id; /* the pipeline's own */
};
