/*
 * The checkpoint of an account's changes. New entries are saved in the account's own state. Once
 * there are enough, they are sealed into a chunk with a key of its own, which is written once. A
 * chunk is removed when most of its entries are gone, and the rest are saved anew. So a commit
 * writes little, however long the backlog is. After a crash, some entries come back that were
 * already stored, and the lookup of their rows drops them.
 */
#pragma once

#include "connectors/stripe/core/changes.h"

/* `state` is the account's global state. */
void changes_restore(struct changes *changes, const json_t *state);
/* Adds to the account's global state, which must be the next state to be queued. */
void changes_save(struct changes *changes, json_t *state);
/* Removes the chunks of an account that is no longer followed. A state must be queued next. */
void changes_forget_account(struct reader *reader, const char *account_id, const json_t *state);
