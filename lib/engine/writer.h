/*
 * The writer thread: takes items from the record queue, and commits them in batches. It commits as
 * soon as it has caught up with the source or has a full batch, so batches grow only while the
 * destination is the slower side, or sets a `commit_interval`.
 */
#pragma once

#include "engine/compare.h"
#include "engine/run_progress.h"

struct writer {
    struct record_queue *queue;
    struct run_progress *run_progress;
    const struct destination *destination;
    void *handle;
    const struct comparer *comparer; /* NULL if the destination cannot be read back */
    size_t batch_rows;
    const char *deferred_prefix; /* the source's, if this run defers states; else NULL */
    bool keeps_checkpoint;       /* in the destination */
    bool keeps_statuses;         /* in the destination */
    bool has_lane;               /* its connection is borrowed; see lanes.h */
    bool retries_now;            /* rows that were set aside are written again at once */
    bool is_scheduled;           /* another run will follow, so this one need not wait long */

    double commit_at;       /* a batch that is not full waits until then */
    double retry_at;        /* when rows that were set aside are next due */
    double index_at;        /* when the destination next works on its indexes */
    json_t *owed;           /* those rows, as `retry_owed` last gave them */
    bool has_source_failed; /* set before the queue is closed, and read only after */
    bool failed;
    struct error error;
};

bool writer_defers(const struct writer *writer, const char *key);
/* Whether the destination has work of its own left, for a later run if this one has ended. */
bool writer_is_unfinished(const struct writer *writer);
/* The thread's body: runs until the queue is closed and empty, or sets `failed` and `error`. */
void *writer_main(void *writer);
