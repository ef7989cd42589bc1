/* `syncd sync --follow`: a sync that waits for changes, and is run again after a transient error.
 */
#pragma once

#include "engine/run_request.h"

/*
 * The request is that of a sync, and its pipeline is changed. `address` is where to take webhooks,
 * or NULL to leave that to the source's config. Returns the exit status.
 */
int follow_run(struct run_request request, const char *address, bool is_plain);
