/* A verify or a resync in words, for the history and for a schedule's status. */
#pragma once

#include "workflows/job.h"

/* What was asked for, such as "customer, invoice; with repair". */
const char *relist_summarize_request(const struct job *job, struct arena *arena);
/* What a verify found, or which streams a resync read. NULL if it did not get to its end. */
const char *relist_summarize_result(const struct job *job, struct arena *arena);
