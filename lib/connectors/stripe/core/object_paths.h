/*
 * Finds values in a Stripe object by the dotted paths of quirks.json. A path goes through each
 * element of any array on its way, so "lines.data.price" finds the price of every line.
 */
#pragma once

#include "common/json_scan.h"

#include <jansson.h>

typedef void value_visitor(void *context, struct slice value);

/* Visits each value that is not null. A NULL path visits the object itself. */
void object_visit(struct slice object, const char *path, value_visitor *visit, void *context);
/* The distinct ids at any of the paths, expanded or not, as the keys of `ids`. */
void object_collect_ids(struct slice object, const json_t *paths, json_t *ids);
/* Whether any of the paths has a value other than null, false or 0. */
bool object_has_any(struct slice object, const json_t *paths);
