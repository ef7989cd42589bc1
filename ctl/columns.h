/* How the API's resources look to people, where several commands show the same thing. */
#pragma once

#include "ctl/output.h"

extern const struct column pipeline_columns[], history_columns[];

/* A pipeline's status, and where it is heading: "ready", "ready (pausing)", "setup (retrying)". */
char *format_pipeline_status(const json_t *pipeline);
/* That config's keys and values. */
char *format_config(const json_t *holder);
/* A status's `drift`, as a sentence. */
char *format_drift(const json_t *drift);
/* The `streams` of a status or a job as an array, each with its `name`. The caller releases it. */
json_t *stream_rows(const json_t *holder);
