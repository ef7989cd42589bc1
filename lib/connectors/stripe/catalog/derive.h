/* Decides which lists of an OpenAPI description are streams, and finds their parents. */
#pragma once

#include "common/error.h"

/*
 * Returns a new table like catalog.json, with "left_out": {PATH: reason} for the lists that give no
 * stream. A stream in the table `known` keeps its name and parent, so that no description renames a
 * table. If the file has no v1 lists, or no v2 lists, those streams are copied from `known`.
 */
json_t *derive_table(const char *path, const json_t *known, struct error *error) MUST_CHECK;
