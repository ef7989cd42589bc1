/*
 * Records, and the other things that pass from a source to a destination. A record stays JSON text,
 * and is never parsed into a tree. These structs borrow their strings.
 */
#pragma once

#include "engine/catalog.h"

/* The most bytes in a record's data. */
enum { RECORD_SIZE_LIMIT = 16 << 20 };

struct record {
    const struct stream *stream;
    const char *account_id, *id; /* the key; UTF-8 */
    const char *parent_id;       /* NULL unless the stream has a parent, and it is known */
    int64_t stamp;               /* Unix seconds: the record reflects every change up to then */
    bool deleted;                /* then there is no data */
    /*
     * One valid, minified JSON object in UTF-8, with `id`, `_account_id` and `_updated_at` (the
     * stamp), and a NUL after it. It may hold the escapes \u0000 and lone surrogates.
     */
    const char *data;
    size_t size;
    bool compared;   /* `verify` compares it with the stored row; destinations ignore this */
    int64_t through; /* the stream is complete up to then without this record; 0 if unknown */
};

/* Says that all of a parent's children as of `stamp` have been sent, so older ones are gone. */
struct child_set {
    const struct stream *stream;
    const char *account_id, *parent_id;
    int64_t stamp;
    bool compared;
    int64_t through; /* as in a record */
};

/* The verdict of `verify` on one row. Marks are bookkeeping, and change no row. */
struct mark {
    const struct stream *stream;
    const char *account_id, *id;
    const char *verdict; /* "same", "missing", "different", "extra" or "unread" */
    int64_t stamp;       /* of the stored row or tombstone at that time; 0 if there was none */
};

/* Asks for the stamps of rows and tombstones, or of parents' sets of children. */
struct stamp_query {
    const struct stream *stream;
    const char *account_id;
    json_t *ids; /* an array of strings */
    bool of_sets;
    const char *field; /* unless NULL: asks for the time in this field of each row instead */
};

/* Asks for rows that a complete listing has not touched. */
struct stale_query {
    const struct stream *stream;
    const char *account_id;
    int64_t before;       /* only rows with a lower stamp */
    const char *after_id; /* for paging, in the destination's own order of ids; "" at first */
    size_t limit;
    bool unmarked;   /* and only rows that this pipeline has no mark for */
    int64_t ceiling; /* unless 0, also rows with a higher stamp than this; see `struct batch` */
    bool can_wait;   /* a locked table does not end the run; see record_queue_stale_rows */
    /*
     * Optional: an array of ids. The destination may then give `"mentions": false` with each row
     * whose data has none of them as a string.
     */
    const json_t *mentions;
};
