/* What the end of a run means for its pipeline. No I/O. */
#pragma once

#include "workflows/pipeline_workflow.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct attempt {
    enum step step;
    const json_t *eof;
    int64_t failures;    /* in a row, before this attempt */
    int64_t failing_for; /* seconds for which the pipeline has had this error */
    bool progressed;     /* it committed new rows */
    double chance;       /* a random number from 0 to 1 */
};

struct outcome {
    bool decided; /* `trigger` has happened; otherwise the step is run again */
    enum trigger trigger;
    double delay;     /* seconds until the next run */
    int64_t failures; /* in a row */
    json_t *error;    /* borrowed from the `eof`, or NULL */
};

struct outcome outcome_judge(const struct attempt *attempt);

/* The `eof` of a run that the engine did not end itself: a failure, or with NULL a mere stop. */
struct error;
json_t *outcome_eof(const struct error *error);
