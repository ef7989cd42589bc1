/* The pace of a source that follows changes by reading again, by its `poll_interval_key`. */
#pragma once

#include "engine/source.h"

double polling_interval(const struct source_request *request);
/* Waits for the next read, or for input. False if the run is to stop. */
bool polling_await(const struct source_request *request);
/* The same for `longest` seconds, in place of the interval. */
bool polling_await_input(const struct source_request *request, double longest);
