/* What a pipeline says of its copy: how far it is synced, its owed work, warnings and drift. */
#pragma once

#include "workflows/job_kind.h"

/* Takes in a run's status, which has the source's report. */
void copy_status_note_progress(struct pipeline_state *state, const struct run_status *status);
/* Takes in why a webhook was refused, or NULL for one that was kept. */
void copy_status_note_webhook(struct pipeline_state *state, const struct error *refusal);
/* Takes in the findings of a verify or a resync that is over. */
void copy_status_note_relist(struct pipeline_state *state, const struct relist_request *request,
                             json_t *streams);

/* Gives the pipeline's most serious warning, and says whether it has one. */
bool copy_status_warning(const struct pipeline *pipeline, int64_t now, struct error *warning);
