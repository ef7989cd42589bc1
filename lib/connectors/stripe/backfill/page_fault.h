/* Recovery from a page that Stripe refuses or cannot render. */
#pragma once

#include "connectors/stripe/backfill/listing.h"

/* Takes a failed page, or the response to a window that `tests_cursor`. May free the window. */
void listing_take_fault(struct listing *listing, struct window *window, const struct reply *reply);
