/* Tries what syncd assumes of Stripe's lists: their order, their filters and the rows they hide. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* The requests to keep for assumptions_try. */
enum { ASSUMPTION_REQUESTS = 50 };

/* For a survey whose lists have been sampled. Sends the findings. */
void assumptions_try(struct survey *survey);
