/* What a verify or a resync may ask of a pipeline, whether a caller or a schedule asks. */
#pragma once

#include "common/mistakes.h"
#include "engine/catalog.h"
#include "engine/run_request.h"

/* These two fail with an error about the key `field`. The first gives the catalog's own name. */
const char *relist_find_stream(const struct catalog *catalog, const char *typed, const char *field,
                               struct error *error) MUST_CHECK;
bool relist_check_destination(const json_t *filled, const struct relist_request *request,
                              const char *field, struct error *error) MUST_CHECK;
/* Checks each schedule of a pipeline whose types and streams are valid. */
void relist_check_schedules(const json_t *filled, struct mistakes *mistakes);
