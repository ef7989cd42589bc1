/* The retry rule of the jobs whose failures are the pipeline's own. */
#pragma once

#include "workflows/job_kind.h"

/* For a run that has failed, or was stopped before it had proved anything. */
struct outcome step_retry(struct pipeline_state *state, struct job *job,
                          const struct job_report *report);
/* Logs the outcome's error, and makes it the pipeline's if the job is current. */
void step_record_error(struct pipeline_state *state, const struct job *job,
                       const struct outcome *outcome);
