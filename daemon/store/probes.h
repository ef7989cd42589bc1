/* Which daemon probes which pipeline. What is returned belongs to the transaction. */
#pragma once

#include "store/jobs.h"
#include "store/pipelines.h"

/* A part of a pipeline's row: its probe members, `synced_through` and `failing_since`. */
extern const struct lookup probed_pipeline;
/* The same with a lock. It leaves out a pipeline that another transaction has locked. */
const struct lookup *probed_pipeline_to_change(const struct transaction *transaction);
/* Whether that lookup has left the pipeline out for this reason. */
bool probes_is_locked(struct transaction *transaction, const char *id);

/* That part, by one of those lookups. NULL unless the owner is probing the pipeline. */
struct pipeline *probes_find(struct transaction *transaction, const struct lookup *lookup,
                             const char *id, const char *owner);
void probes_save(struct transaction *transaction, const struct pipeline *pipeline,
                 const struct pipeline *stored);

/*
 * Renews the owner's lease, which covers all its pipelines, and takes over up to `most` whose owner
 * has none. Only their ids are set.
 */
struct pipelines probes_take_over(struct transaction *transaction, struct lease lease, int most);
/* The ids of all that the owner probes. */
struct pipelines probes_owned(struct transaction *transaction, const char *owner);
/* Ends the owner's lease, in a shared store. */
void probes_release(struct transaction *transaction, const char *owner);
