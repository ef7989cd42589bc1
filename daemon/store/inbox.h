/*
 * Events that were pushed to a pipeline and are not yet in its destination, sealed. An event's
 * sequence is its row's id, which only rises. The pipeline counts them in `inbox_depth`, so
 * whoever adds or removes any has loaded the pipeline's state, and saves it afterwards.
 */
#pragma once

#include "store/lookup.h"
#include "workflows/pipeline.h"

enum { INBOX_MOST_EVENTS = 100000, INBOX_MOST_BYTES = 512 << 20 };
/* An inbox is read in parts, so that no transaction is long. */
enum { INBOX_PART_EVENTS = 200 };

struct inbox_event {
    const char *id, *text;
    size_t size;
    int64_t sequence; /* set when it is read back */
    bool is_kept;     /* set when it is added */
};

struct inbox_events {
    struct inbox_event *items;
    size_t count;
};

/* These spare the functions below their round trips. inbox_next takes the second. */
extern const struct lookup short_inbox, short_inbox_with_texts;

/* Some consecutive events of an inbox. */
struct inbox_span {
    int64_t through; /* the sequence at which it ends */
    int64_t events, bytes;
};

/* Adds those that do not wait already. One is not kept if there is no room for it. */
void inbox_add(struct transaction *transaction, struct pipeline *pipeline,
               struct inbox_events events);
/* The events up to and including `sequence`. */
struct inbox_span inbox_oldest(struct transaction *transaction, const char *pipeline_id,
                               int64_t sequence);
void inbox_remove(struct transaction *transaction, struct pipeline *pipeline,
                  struct inbox_span oldest);
/* Deletes a few events that were never applied, which needs little room. False if it had none. */
bool inbox_discard_some(struct transaction *transaction, struct pipeline *pipeline);

/* The events that a run has been given and has not yet committed, and how many it may hold. */
struct inbox_window {
    int64_t acknowledged, pushed; /* sequences */
    int64_t most_events, most_bytes;
};

/* The events after `pushed`, oldest first: as many as the window has room for. */
struct inbox_events inbox_next(struct transaction *transaction, const char *pipeline_id,
                               struct inbox_window window);
