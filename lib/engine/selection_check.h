/* Checks a pipeline's `streams` against its source and its destination. */
#pragma once

#include "common/mistakes.h"

/*
 * Gives each stream its source's own name, in place. `mistakes` must hold those of the pipeline's
 * shape and configs already. `before` is as in struct pipeline_basis.
 */
void selection_find_mistakes(json_t *pipeline, const json_t *before, struct mistakes *mistakes);
