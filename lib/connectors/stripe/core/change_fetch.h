/*
 * Works off an account's changes, by list pages as fetch_plan.h chooses them, and by handing single
 * objects to the account's fetch queue. Streams take turns, and one that fails stops no other.
 */
#pragma once

#include "connectors/stripe/core/changes.h"

/* Sends one request, or takes one step, for this lane of any stream. */
bool changes_pump(struct changes *changes, enum lane_kind kind);
/* Whether more can be done in this run. */
bool changes_are_active(const struct changes *changes);
bool changes_are_unfinished(const struct changes *changes);
