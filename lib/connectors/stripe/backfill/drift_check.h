/*
 * The drift check that ends a scheduled re-list. A row that the re-list had to mend may only have
 * been a change whose event was on its way. So if there are such rows, the events since the walk
 * began are read, and each id that they mention is excused. The rest are logged, and become their
 * stream's `mended`. If the events cannot all be read, nothing is counted.
 */
#pragma once

#include "connectors/stripe/backfill/listing.h"

enum drift_step { DRIFT_ASKED, DRIFT_WAITS, DRIFT_DONE };

enum drift_step listing_check_drift(struct listing *listing);
