/* Drives a walk: requests the pages of its windows, splits windows, and ends the walk. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Sends one request, or takes one step, if it can. */
bool listing_pump(struct listing *listing);
