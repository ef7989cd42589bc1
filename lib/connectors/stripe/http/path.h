/* Builds the paths and queries of requests to Stripe. All values are escaped. */
#pragma once

#include "common/buffer.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/http/reply.h"

#include <stdint.h>

enum { PAGE_SIZE = 100, V2_PAGE_SIZE = 20 };

void path_add_parameter(struct buffer *path, const char *name, const char *value);
void path_add_number(struct buffer *path, const char *name, int64_t value);
/* A bound on `created`, such as "gte", as that version of the API spells it. */
void path_add_created(struct buffer *path, bool v2, const char *bound, int64_t seconds);
/* `prefix` is "data." for a list. */
void path_add_expansions(struct buffer *path, const char *prefix, const json_t *fields);

enum answer_kind answer_of_list(const struct resource *resource);
/* The first page of a list, of at most `limit` objects. `parent_id` is NULL if it has no parent. */
void path_of_list(struct buffer *path, const struct resource *resource, const char *parent_id,
                  size_t pass, int64_t limit);
/* The page after `cursor`: in v1 an id, which goes with the same filters; in v2 a whole path. */
void path_continue(struct buffer *path, bool v2, const char *cursor);
/* False if the object has no path, or one that takes the parent's id and that is NULL. */
bool path_of_object(struct buffer *path, const struct resource *resource, const char *parent_id,
                    const char *id);
/* Whether a path from a response or an event is a v2 path that is safe to call with the key. */
bool path_is_v2(const char *path);
