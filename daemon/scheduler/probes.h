/*
 * The pipelines that this daemon probes. Each goes round: it sleeps on a timer, is checked in the
 * store, is probed, and has its result saved. The store says whether it is still to be probed, so
 * nothing need tell this module of a pause, an edit or a deletion.
 */
#pragma once

#include "engine/probe.h"
#include "scheduler/pool.h"
#include "store/store.h"

struct probes;

/* Since the daemon started. */
struct probe_totals {
    int64_t by_verdict[PROBE_VERDICT_COUNT];
    int64_t requests;
};

/* `job_due` is made active when a probe has handed over to a run. All four are borrowed. */
struct probes *probes_new(struct store *store, struct pool *pool, const char *owner,
                          struct event *job_due);
/* The store must have been closed. */
void probes_free(struct probes *probes);

/* Call it after a commit that may have made this daemon the owner of the pipeline's probes. */
void probes_adopt(struct probes *probes, const char *pipeline_id);
const struct probe_totals *probes_totals(const struct probes *probes);

/* Makes no more probes, and saves the results that have come. */
void probes_drain(struct probes *probes);
bool probes_are_drained(const struct probes *probes);
