/* The store's copy of each pipeline's sync state, and the progress of its runs. */
#pragma once

#include "store/lookup.h"

extern const struct lookup stored_state, stored_progress;

/* Each is NULL if none is stored. */
json_t *checkpoints_state(struct transaction *transaction, const char *pipeline_id);
json_t *checkpoints_progress(struct transaction *transaction, const char *pipeline_id);
/* Either may be NULL, which keeps what is stored. Returns how many records are new. */
int64_t checkpoints_save(struct transaction *transaction, const char *pipeline_id,
                         json_t *sync_state, const json_t *progress);
void checkpoints_remove(struct transaction *transaction, const char *pipeline_id);
