/*
 * Which runs go to the shared worker, and on which lane (see engine/lanes.h). A lane is stored with
 * its jobs, and counts as one connection however many they are.
 */
#pragma once

#include "scheduler/job_run.h"
#include "store/job_lanes.h"
#include "workflows/state.h"

/* Whether the run only follows changes, between connectors that can share a process. */
bool sharing_suits(const struct pipeline_state *state, const struct job *job,
                   const struct run_request *request);

/*
 * Gives a lane to up to `room` of the jobs, which have just been claimed and begun, and changes
 * their requests to match. Returns to how many. The others run in workers of their own.
 */
size_t sharing_assign(struct transaction *transaction, struct lease lease, int connections,
                      size_t room, struct jobs claimed, struct job_beginning *beginnings);
