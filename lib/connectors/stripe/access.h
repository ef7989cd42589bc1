/* The check of a pipeline's key: whether it may read what the pipeline needs. */
#pragma once

#include "engine/source.h"

/*
 * The source's `check_access`. It asks for one object of Events, of each stream that is named or
 * has loaded, and of a connected account. A refusal of Events is only a warning.
 */
bool access_check(const struct source_request *request, struct error *error) MUST_CHECK;
