/*
 * A JSON scanner that reads records in place, as text. It is ten times as fast as building a tree,
 * keeps numbers as they were written, and accepts lone surrogates. Only scan_minify takes untrusted
 * text; a slice points into text that scan_minify has accepted.
 */
#pragma once

#include "common/alloc.h"

#include <stdbool.h>
#include <stdint.h>

enum { SCAN_DEPTH_LIMIT = 200 };

/* One JSON value, or nothing if `size` is 0. Every function below takes an empty slice. */
struct slice {
    const char *data;
    size_t size;
};

/*
 * Checks that `text` is one JSON value in UTF-8, removes its white space in place, and updates
 * `size`. text[*size] must be a NUL, and is again afterwards. On failure the text is spoilt.
 */
bool scan_minify(char *text, size_t *size) MUST_CHECK;

static inline bool slice_is_object(struct slice value)
{
    return value.size && value.data[0] == '{';
}

static inline bool slice_is_array(struct slice value)
{
    return value.size && value.data[0] == '[';
}

static inline bool slice_is_true(struct slice value)
{
    return value.size && value.data[0] == 't';
}

/* What is between an object's or an array's brackets, to walk with the next two functions. */
struct slice slice_inside(struct slice container);
bool slice_next(struct slice *rest, struct slice *element);
bool slice_next_member(struct slice *rest, struct slice *key, struct slice *value);

struct slice slice_get(struct slice object, const char *key);
/* Looks up several keys in one pass. A NULL key finds nothing. */
void slice_pick(struct slice object, const char *const *keys, struct slice *values, size_t count);

/* Whether the value is a string with this content. */
bool slice_equals(struct slice value, const char *text);
/* A string's content, with U+FFFD for NUL and lone surrogates; else NULL. The caller frees it. */
char *slice_text(struct slice value);
int64_t slice_int_or(struct slice value, int64_t otherwise);
