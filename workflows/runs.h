/* What the scheduler tells a pipeline's workflow about a claimed job. No I/O. */
#pragma once

#include "workflows/job_kind.h"

/*
 * Adds to `request` what the job is to run. Returns false if it has nothing to do, and is to be
 * reported as a success.
 */
bool workflow_begin_run(struct pipeline_state *state, struct job *job, struct run_request *request);
/* Takes in a report. After the last one, the job is queued again or is over. */
void workflow_take_report(struct pipeline_state *state, struct job *job,
                          const struct job_report *report);
