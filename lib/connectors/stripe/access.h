/* Checks that a pipeline's API key has the permissions that the pipeline needs. */
#pragma once

#include "engine/source.h"

/*
 * The source's `check_access`. Requests one object from Events, from each stream that is named or
 * has loaded before, and from a connected account. A refusal of Events is only a warning.
 */
bool access_check(const struct source_request *request, struct error *error) MUST_CHECK;
