/*
 * Notices a destination that has gone back in time. It counts its commits, and the store keeps the
 * last count that it heard of.
 */
#pragma once

#include "store/transaction.h"

/* Takes in a report's `commits`, and its `commits_found` when the run opened the destination. */
void restore_note(struct transaction *transaction, json_t *pipeline, const json_t *report);
/* Starts the resync that one has called for, unless a pause or another relisting is in the way. */
void restore_catch_up(struct transaction *transaction, json_t *pipeline);
