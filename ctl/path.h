/* Putting together the path and the query of a request. */
#pragma once

#include "common/buffer.h"

/* Makes the path "/collection/id" and then `rest`, with the id escaped. Returns its text. */
const char *path_set(struct buffer *path, const char *collection, const char *id, const char *rest);
/* Adds a query parameter, unless `value` is NULL. */
void path_add_query(struct buffer *path, const char *name, const char *value);
void path_add_number(struct buffer *path, const char *name, double value);
