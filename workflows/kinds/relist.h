/*
 * verify and resync: jobs that list a pipeline's streams again. They are never claimed. The
 * pipeline's sync runs carry them out, one at a time, so the pipeline keeps one writer.
 */
#pragma once

#include "workflows/job_kind.h"

/* Adds the job, or returns the open one if that is the same. Fails if another one is open. */
struct job *relist_add(struct pipeline_state *state, const struct relist_request *request,
                       const char *actor, struct error *error);
/* Adds a resync that nobody asked for. It waits through pauses, edits and failures. */
void relist_owe_resync(struct pipeline_state *state);

/* Whether the job is a verify or a resync, and not one that is owed. */
bool relist_is_requested(const struct job *job);
/* The job that is listing, or else the next one, or NULL. */
struct job *relist_current(const struct pipeline_state *state);
/* The relisting for a sync run that is beginning. Its id is NULL if there is none. */
struct relist_request relist_begin(struct pipeline_state *state);
void relist_note(struct pipeline_state *state, const struct relist_status *status);

void relist_cancel(struct pipeline_state *state, struct job *job, const char *actor,
                   const char *reason);
void relist_cancel_all(struct pipeline_state *state, const char *actor, const char *reason);
/* These two leave a resync that is owed. */
void relist_cancel_requested(struct pipeline_state *state, const char *reason);
void relist_fail_requested(struct pipeline_state *state, const struct error *error);
