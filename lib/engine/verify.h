/*
 * The engine's half of `verify`. The source lists the account again with its records flagged
 * `compared`. Each is compared with the stored row, and the verdict is kept as a mark in the
 * destination, so that memory is bounded and a verification resumes with its checkpoint.
 */
#pragma once

#include "engine/record_queue_private.h"
#include "engine/source.h"

struct verifier {
    const struct destination *destination;
    void *handle;
    const struct catalog *catalog;
    bool repairs; /* what differs is written too */
    const struct source *source;
    struct record_queue *queue; /* for its ceiling */
};

/* Replaces the compared records and sets among `items` with marks, and repairs. */
bool verify_items(const struct verifier *verifier, struct item_list *items, struct error *error);
/* The findings by stream; see `job` in run.h. */
json_t *verify_tally(const struct verifier *verifier, struct error *error);
