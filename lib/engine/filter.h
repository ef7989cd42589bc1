/* What is stored of a stream's objects: `fields`, `exclude_fields`, and no secrets. */
#pragma once

#include "common/buffer.h"
#include "engine/scan.h"

#include <jansson.h>

struct field_filter;

/*
 * Both lists hold dotted paths, and may be NULL. A path reaches into every element of an array.
 * `id` is always kept. `secret`, if not NULL, is a key that is dropped at any depth unless `fields`
 * names it. Texts and JSON values given to a filter must outlive it.
 */
struct field_filter *filter_new(const json_t *fields, const json_t *excluded, const char *secret);
void filter_free(struct field_filter *filter);

/* Drops what is at these paths too, unless it is null or `fields` names it. */
void filter_add_secret_paths(struct field_filter *filter, const json_t *paths);
/* Takes the filter's `secret` out of links and other text as well; see redact.h. */
void filter_redact_text(struct field_filter *filter, const json_t *prefixes);
/* Applies two more lists to the objects at `path`: another stream's, which are embedded. */
void filter_narrow(struct field_filter *filter, const char *path, const json_t *fields,
                   const json_t *excluded);
/* The same, with secret paths, for each object inside whose `object` field is `kind`. */
void filter_narrow_copies(struct field_filter *filter, const char *kind, const json_t *fields,
                          const json_t *excluded, const json_t *secret_paths);
/* A value under this key is part of an earlier version of the copy under the key `object`. */
void filter_set_changes_key(struct field_filter *filter, const char *key);

/* Differs between filters that may leave different things, also of different releases. */
uint64_t filter_digest(const struct field_filter *filter);
/* Whether anything is left of this top-level field. */
bool filter_keeps(const struct field_filter *filter, const char *field);
/* Appends what is left of the object. Applied to that again, it changes nothing. */
void filter_apply(const struct field_filter *filter, struct slice object, struct buffer *out);
