/*
 * Hands a pipeline's inbox to its running sync, in order. The runner's reports delete what that
 * acknowledges. What a run leaves behind is found by the transaction that ends it, which makes the
 * job due at once.
 */
#pragma once

#include "scheduler/pool.h"
#include "store/store.h"

struct delivery {
    int64_t pushed, acknowledged; /* sequences */

    struct store *store;
    struct task *task; /* NULL unless it is open */
    const json_t *job;
    struct event *timer;
    double rests_until;
    bool fetching, fetch_again;
};

void delivery_init(struct delivery *delivery, struct event_base *loop, struct store *store);
/* Only after a transaction that was submitted since it was closed, so that no fetch is left. */
void delivery_release(struct delivery *delivery);

/* The task is a sync, and runs the claimed `job`. Both are borrowed. */
void delivery_open(struct delivery *delivery, struct task *task, const json_t *job);
void delivery_close(struct delivery *delivery);
/* Call it whenever the inbox may have grown. It does nothing unless the delivery is open. */
void delivery_continue(struct delivery *delivery);
void delivery_acknowledge(struct delivery *delivery, int64_t sequence);
