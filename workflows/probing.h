/*
 * While probes stand in for a pipeline's polls (see engine/probe.h), its sync job stays queued, and
 * is due only in an hour. Whatever ends the probes brings that job forward to the time of the next
 * one. So no poll is missed, and the job is the fallback if no daemon probes.
 */
#pragma once

#include "engine/probe.h"
#include "workflows/job_kind.h"

/* Call it when any run begins, since that outdates the offer. kinds/sync.c takes offers up. */
void probing_end(struct pipeline_state *state);

/* It needs only the pipeline's probe members and `synced_through`, and borrows the cursor. */
void probing_note_quiet(struct pipeline *pipeline, const struct probe_result *result,
                        int64_t next_at);
/* Ends the probes after an answer that needs a run. A `slow` run keeps off the short jobs' workers.
 */
void probing_hand_over(struct pipeline_state *state, bool slow);
/* Backs off after a probe that got no answer. A single failure is not reported, unless it was slow.
 */
void probing_note_silence(struct pipeline_state *state, const struct error *error, bool was_slow);
/* Clears what probing_note_silence has recorded. */
void probing_note_recovery(struct pipeline_state *state);

/*
 * How many probes may follow a run, among `fleet` pipelines that a daemon probes. Only a run looks
 * at the destination, and a small fleet can afford that often: about one run in each interval.
 */
int64_t probing_limit(size_t fleet, double chance);
