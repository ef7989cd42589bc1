/* Decides which of a description's lists are streams, and how they hang together. */
#pragma once

#include "common/error.h"

/*
 * A table like catalog.json from the OpenAPI file, with "left_out": {PATH: reason} for the lists
 * that give no stream. A stream of the table `known` keeps its name and its parent, so that no
 * description renames a table. If the file has nothing of v1, or of v2, that half stays as known.
 */
json_t *derive_table(const char *path, const json_t *known, struct error *error) MUST_CHECK;
