/*
 * The engine's half of `verify`. The source lists the account again, with its records flagged
 * `compared`. Each is compared with the stored row. The verdict is stored as a mark in the
 * destination, so that memory is bounded and a verify can resume from its checkpoint. These
 * functions fail only if the destination does.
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

/* Replaces the compared records and sets in `items` with marks, and keeps those to be repaired. */
bool verify_items(const struct verifier *verifier, struct item_list *items, struct error *error);
/* The findings by stream; see `job` in run.h. */
json_t *verify_tally(const struct verifier *verifier, struct error *error);
