/*
 * Checks the paths in a stream's `fields` and `exclude_fields` against what its objects can hold.
 * An exclusion that matches nothing would store what was meant to be left out.
 */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdbool.h>

/* What is known of a source's fields, beside the JSON Schemas in its catalog. */
struct known_fields {
    /*
     * Optional: the fields of each shape, by its name, as "id address=postal source=card|bank". A
     * stream's shape is named by its metadata's `object`. The shape * holds anything, and the field
     * * stands for any key of a map.
     */
    const json_t *shapes;
    /* The shapes list every field. If false, only a near miss of a known name is refused. */
    bool is_complete;
    bool top_only; /* check only the first name of each path, for a misspelling */
};

/*
 * `stream` is as discovered, and `options` is its entry in the pipeline. A path always passes if
 * `accepted`, an earlier entry or NULL, has it in the same list. Fails with ERROR_INVALID, naming
 * `field`.
 */
bool field_paths_check(const json_t *stream, const json_t *options, const json_t *accepted,
                       const struct known_fields *known, const char *field, struct error *error)
    MUST_CHECK;
