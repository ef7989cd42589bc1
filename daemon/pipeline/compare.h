/* What differs between two filled-in pipelines, and what an edit must therefore do. No I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether the checkpoint of one says nothing of the other's destination. */
bool pipelines_differ_in_destination(const json_t *one, const json_t *other);
/* Whether its source can fetch again the changes that a restored destination has lost. */
bool pipeline_can_replay_changes(const json_t *filled);
