/* What the readers of JSON and YAML share: a file's values, and the line of each field in them. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

struct outline {
    const char *name;    /* of the file, for errors */
    json_t *values;      /* an array of the file's top-level values */
    json_t *lines;       /* by field: "[0]", "[0].source.type", "[1].streams[2]" */
    struct buffer field; /* the one being read */
    struct error *error;
};

/* These make `field` a member or an item of its first `parent` bytes, which begins on `line`. */
void outline_enter_key(struct outline *outline, size_t parent, const char *key, size_t line);
void outline_enter_item(struct outline *outline, size_t parent, size_t index, size_t line);
/* Fails with ERROR_INVALID and "file:line: problem". */
bool outline_refuse(struct outline *outline, size_t line, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool outline_check_count(struct outline *outline, size_t count, size_t line) MUST_CHECK;
bool outline_check_depth(struct outline *outline, size_t depth, size_t line) MUST_CHECK;

/* Reads JSON values that follow one another. */
bool outline_read_json(struct outline *outline, const char *text) MUST_CHECK;
