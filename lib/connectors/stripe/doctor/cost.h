/* Estimates the requests and the time of a first load, and the requests of following changes. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* Sends the findings. The surveys of `connected` stand for `total` connected accounts. */
void cost_report(const struct survey *own, const struct survey *connected, size_t count,
                 double total);
