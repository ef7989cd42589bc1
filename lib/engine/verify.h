/* Adds up the marks that a verify's comparisons have left in the destination; see compare.h. */
#pragma once

#include "engine/compare.h"

/* The findings by stream; see `job` in run.h. Fails only if the destination does. */
json_t *verify_tally(const struct comparer *comparer, struct error *error);
