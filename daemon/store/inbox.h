/*
 * Events that were pushed to a pipeline and are not yet in its destination, sealed. An event's
 * sequence is its row's id, which only rises. The pipeline's row counts them in `inbox_depth`,
 * so what adds or removes any takes that row, locked, and keeps it up to date.
 */
#pragma once

#include "store/transaction.h"

enum { INBOX_MOST_EVENTS = 100000, INBOX_MOST_BYTES = 512 << 20 };
/* It is read in parts, so that no transaction is long. */
enum { INBOX_PART_EVENTS = 200 };

/*
 * Adds each {"id", "text"} that does not wait already. Sets its "kept", which is false if the inbox
 * had no room for it: no inbox may fill the store.
 */
void inbox_add(struct transaction *transaction, json_t *pipeline, json_t *events);
/* Deletes the events up to and including `sequence`. */
void inbox_remove(struct transaction *transaction, json_t *pipeline, int64_t sequence);
/* Deletes a few events that were never applied, which needs little room. False if it had none. */
bool inbox_discard_some(struct transaction *transaction, json_t *pipeline);
/*
 * The events after `pushed`, oldest first, as {"event", "sequence"}: as many as a writer may be
 * given while it still has those after `acknowledged`. NULL for none.
 */
json_t *inbox_next(struct transaction *transaction, const char *pipeline_id, int64_t acknowledged,
                   int64_t pushed);
