/*
 * release_destination: gives up the streams in a destination that the pipeline has moved away from.
 *
 * A new address may lead to the same tables. So the new destination is set up first, and an old one
 * is released only if it holds another id.
 */
#pragma once

#include "workflows/job_kind.h"

/* Notes a move, which may be back to a destination that is not released yet. */
void release_note_move(struct pipeline_state *state, const char *old_address,
                       const char *new_address, const char *old_document);
/* Notes that the present destination is set up, and holds this id. */
void release_note_arrival(struct pipeline_state *state, const char *destination_id);
/* Whether no destination is left to release. */
bool release_is_over(const struct pipeline_state *state);
/* For a deletion with the data: a destination that was released earlier has kept its rows. */
void release_tell_kept_rows(struct pipeline_state *state);
