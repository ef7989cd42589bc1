/*
 * The destinations that a pipeline has moved away from, and has yet to release. The row's
 * `former_document` holds the filled-in pipeline as it was run for each, with its `destination_id`.
 *
 * A new address may lead to the same tables. So the new destination is set up first, and an old one
 * is released only if it holds another id. The caller saves the row.
 */
#pragma once

#include "store/transaction.h"

/* Whether the two filled-in pipelines name their destination by the same address. */
typedef bool former_comparison(const json_t *one, const json_t *other);

/* Notes a move from `before` to `after`, which may be back to one that is not released yet. */
void former_note_move(struct transaction *transaction, json_t *pipeline, const json_t *before,
                      const json_t *after, former_comparison *is_same_place);
/* Notes that the present destination is set up, and holds this id, which may be NULL. */
void former_note_arrival(struct transaction *transaction, json_t *pipeline, const char *id);

/* The engine's request that releases the oldest, which the caller frees. NULL if none is left. */
json_t *former_release_request(struct transaction *transaction, const json_t *pipeline);
/* Forgets the one that was run as `sent`. `error` is why it could not be released, or NULL. */
void former_note_release(struct transaction *transaction, json_t *pipeline, const json_t *sent,
                         const json_t *error);
/* For a deletion with the data: a destination that was released earlier has kept its rows. */
void former_tell_kept_rows(struct transaction *transaction, const json_t *pipeline);
