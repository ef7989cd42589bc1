/*
 * Keeps this daemon's lease on the pipelines that it probes, and takes over those of daemons that
 * have ended. With a store that is not shared, it has work only at the start.
 */
#pragma once

#include "scheduler/probes.h"
#include "store/jobs.h"

struct probe_lease;

struct probe_lease *probe_lease_new(struct event_base *loop, struct store *store,
                                    struct lease lease, struct probes *probes);
/* The store must have been closed. */
void probe_lease_free(struct probe_lease *keeper);
/* Gives the lease up, so that another daemon need not wait for its end. */
void probe_lease_release(struct probe_lease *keeper);
