/* From an object of Stripe's, however it came, to records: its own, and those of its children. */
#pragma once

#include "connectors/stripe/core/fetch_queue.h"

struct origin {
    const char *parent_id; /* or NULL */
    int64_t stamp;
    int64_t event_at; /* the time of the event that told of it; 0 if it was listed */
    int64_t through;  /* its stream is complete up to this time without it; 0 if unknown */
};

/* Feeds what the scope wants of it, and adds errands for children that it does not hold in full. */
void records_add_object(struct fetch_queue *fetches, const struct resource *resource,
                        struct slice object, const struct origin *origin);
/* Deletes it, and its children. */
void records_delete_object(struct fetch_queue *fetches, const struct resource *resource,
                           const char *id, const struct origin *origin);
/* Says that all children of the origin's parent have been accepted with the origin's stamp. */
void records_close_set(struct fetch_queue *fetches, const struct resource *resource,
                       const struct origin *origin);
