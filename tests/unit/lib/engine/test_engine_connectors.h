/* A source that follows a script, and a destination in memory. */
#pragma once

#include "common/buffer.h"
#include "engine/resolve.h"
#include "engine/run.h"

#include <stdatomic.h>

/* Queues what a test wants. Returns whether work is left. */
typedef bool script(const struct source_request *request, json_t *checkpoint);

struct world {
    script *read;
    const char *failing_call; /* its name, as in `calls` */
    int64_t failing_row;      /* a write fails if it would bring the rows up to this; 0 for never */
    atomic_bool holds_writes;

    struct buffer calls; /* the names of those made, each with a space after it */
    json_t *given;       /* the checkpoint with which the source was started */
    json_t *stored;      /* the destination's checkpoint */
    json_t *commits;     /* for each write: {"rows": in all so far, "checkpoint": changes} */
    json_t *last_row;
    _Atomic int64_t rows, queued;
    struct run *run;
};

extern struct world world;
extern const struct registry test_registry;

/* Queues the next record of the catalog's first stream, with `padding` more bytes. */
void send_row(const struct source_request *request, int padding);
