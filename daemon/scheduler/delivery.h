/*
 * Hands a pipeline's inbox to its running sync, in order. The runner's reports delete the events
 * that the run acknowledges. If any are left when it ends, its job is due again at once.
 */
#pragma once

#include "scheduler/pool.h"
#include "store/inbox.h"
#include "store/jobs.h"
#include "store/store.h"

struct delivery {
    int64_t pushed, acknowledged; /* sequences */

    struct store *store;
    struct task *task; /* NULL unless the delivery is open */
    struct ticket ticket;
    struct event *timer;
    double rests_until;
    bool is_fetching, fetches_again;

    /* The store's thread has these during a fetch. */
    struct {
        struct inbox_window window;
        struct inbox_events events;
    } fetch;
};

void delivery_init(struct delivery *delivery, struct event_base *loop, struct store *store);
/* Call it only after a transaction that was submitted since the close, so that no fetch is left. */
void delivery_release(struct delivery *delivery);

/* The task is a sync of the ticket's job. Both are borrowed. */
void delivery_open(struct delivery *delivery, struct task *task, struct ticket ticket,
                   bool is_shared);
void delivery_close(struct delivery *delivery);
/* Call it whenever the inbox may have grown. It does nothing unless the delivery is open. */
void delivery_continue(struct delivery *delivery);
void delivery_acknowledge(struct delivery *delivery, int64_t sequence);
