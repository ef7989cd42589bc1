/* What is wrong with a document, as far as can be told with no store and no caller. */
#pragma once

#include "engine/pipeline.h"

/* For a pipeline with its credentials filled in. It is changed as by pipeline_find_mistakes. */
void verdict_on_pipeline(json_t *filled, const struct pipeline_basis *basis,
                         struct mistakes *mistakes);
/*
 * For documents from a lenient reader; see cli/document.h. `credentials` has, by side, the one that
 * the pipeline names. If that is NULL, a daemon is taken to have it.
 */
void verdict_on_written_pipeline(const json_t *written, const json_t *const credentials[],
                                 struct mistakes *mistakes);
void verdict_on_written_credential(const json_t *written, struct mistakes *mistakes);
