/* What is wrong with a document, as far as can be told with no store and no caller. */
#pragma once

#include "common/cli/manifest.h"
#include "engine/pipeline.h"

/* For a pipeline with its credentials filled in. It is changed as by pipeline_find_mistakes. */
void verdict_on_pipeline(json_t *filled, const struct pipeline_basis *basis,
                         struct mistakes *mistakes);
/*
 * Prints the mistakes in each declaration, and returns how many there are. A credential that is not
 * declared is taken to be in the daemon.
 */
size_t verdict_report_manifest(const struct manifest *manifest);
