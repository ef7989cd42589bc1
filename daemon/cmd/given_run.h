/* The sync run that `syncd sync` and `syncd verify` are asked for by their flags. */
#pragma once

#include "cmd/given_pipeline.h"
#include "engine/run_request.h"

/* clang-format off */
#define GIVEN_RUN_FLAGS \
    GIVEN_PIPELINE_FLAGS, \
    {"time-limit", "SECONDS", "Stop after this long; a load resumes next time", NULL, 0}, \
    {"state-limit", "N", "Stop after this many checkpoints", NULL, 0}, \
    {"no-state", NULL, "Load everything, and keep no checkpoint", NULL, 0}, \
    {"alter-tables", NULL, "Wait up to 5 seconds to alter a busy table, or fail", NULL, 0}
/* clang-format on */

/* Fills in the request, which borrows from the arena. */
bool given_run(const struct invocation *invocation, struct run_request *request,
               struct arena *arena, struct error *error) MUST_CHECK;
