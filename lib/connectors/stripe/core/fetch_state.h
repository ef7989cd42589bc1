/* A fetch queue's form in the checkpoint. */
#pragma once

#include "connectors/stripe/core/fetch_queue.h"

/* NULL if the queue is empty. */
json_t *fetches_to_json(const struct fetch_queue *fetches);
/* Skips entries that name no known stream or no object. */
void fetches_from_json(struct fetch_queue *fetches, const json_t *json);
