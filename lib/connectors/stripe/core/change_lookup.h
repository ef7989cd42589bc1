/*
 * Drops the changes whose rows already have a later stamp, and takes a missing `created` from the
 * row, so that a list can fetch the object. The destination is asked in batches, and
 * the source does not wait for it. If the destination cannot tell, the objects are fetched.
 */
#pragma once

#include "connectors/stripe/core/changes.h"

/* Takes the answer to the lane's question, and asks the next. True if any entry has moved on. */
bool lane_look_up(struct lane *lane);
