/* Turns a run of items into the batch that a destination takes. */
#pragma once

#include "engine/record_queue_private.h"

/*
 * Groups the records, sets and marks by stream, in the order of their keys, and keeps for each key
 * the one that would have won had they been written one by one. The batch points into the items.
 */
void batch_build(struct batch *batch, const struct item_list *items);
void batch_release(struct batch *batch);
