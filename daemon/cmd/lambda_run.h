/*
 * The run for one call of the Lambda function, in a child process. Lambda freezes the runtime as
 * soon as it has answered, so no thread, lock or database session may outlast the run. A child can
 * also be ended before the deadline, whatever it is waiting for.
 */
#pragma once

#include "common/error.h"
#include "engine/run_request.h"

/*
 * Makes the run, again after each transient error, and is back before `deadline`, which is on the
 * monotonic clock. Returns {"has_more", "reason", "records"}, or NULL if the run has failed. Call
 * it from a process that has no other thread.
 */
json_t *lambda_run(const struct run_request *request, double deadline, struct error *error)
    MUST_CHECK;
