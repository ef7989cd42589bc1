/* Turns a list of queue items into the batch that a destination writes. Nothing here fails. */
#pragma once

#include "engine/record_queue_private.h"

/*
 * Groups the records, sets, marks and id lists by stream, sorted by key. For each key it keeps the
 * item that would have won had they been written one by one. The batch points into the items, so
 * release it before freeing them.
 */
void batch_build(struct batch *batch, const struct item_list *items);
void batch_release(struct batch *batch);
