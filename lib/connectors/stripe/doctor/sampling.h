/* Decides which pages a survey asks for, and records in its samples what they show. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* Samples each list that a load would read, and leaves `spared` requests of the budget if it can.
 */
void sampling_run(struct survey *survey, int64_t spared);
/* The path of a top-level list's first page, between two times. */
struct buffer path_between(const struct resource *resource, size_t pass, int64_t gte, int64_t lt);
