/*
 * Sends pending fetches and turns their responses into records. A refused fetch stays in its queue
 * for a later retry; a failure that concerns the whole account goes to account_take_failure.
 */
#pragma once

#include "connectors/stripe/core/fetch_queue.h"

/* Sends one request if it can. */
bool fetches_pump(struct fetch_queue *fetches);
