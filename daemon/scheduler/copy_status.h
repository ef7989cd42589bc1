/*
 * What a pipeline's row says of its copy, apart from failures: how far it is synced, its owed work,
 * its warnings and its drift. These change the row in place, and the caller saves it. No I/O.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* Takes in a run's progress, which has a `source`. Times are the store's, in milliseconds. */
void health_note_progress(json_t *pipeline, const json_t *progress, int64_t now);
/* Clears `synced_through`, which says nothing of the rows that an edit adds. */
void health_withdraw_claim(json_t *pipeline);
/* Takes in the first warning of a setup that has succeeded, or NULL, and plans its next try. */
void health_note_setup(json_t *pipeline, json_t *warning, int64_t now);
/* Takes in why a webhook was refused, or NULL for one that was kept. Says if the row changed. */
bool health_note_webhook(json_t *pipeline, json_t *refusal, int64_t now);
/* Takes in the `streams` of a verify or a resync that is over, and its `request`. */
void health_note_relist(json_t *pipeline, const json_t *request, json_t *streams, int64_t now);

/* The weightiest warning, as an error is shown, or NULL. The caller frees these two. */
json_t *health_warning(const json_t *pipeline, int64_t now);
/* {"rows", "found_at"}, or NULL. */
json_t *health_drift(const json_t *pipeline);
