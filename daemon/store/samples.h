/* Each pipeline's recent lag and throughput, for plots: a row for each minute in which it ran. */
#pragma once

#include "store/transaction.h"
#include "workflows/pipeline.h"

enum { SAMPLE_SECONDS = 60, SAMPLES_KEPT = 360 };

/* Adds `records` to this minute's row, and raises its lag to the pipeline's. Drops old rows. */
void samples_add(struct transaction *transaction, const struct pipeline *pipeline, int64_t records);
/* {"at", "lag_seconds", "records"}, oldest first. */
json_t *samples_list(struct transaction *transaction, const char *pipeline_id);
