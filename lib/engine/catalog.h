/* The streams of one run: what the source discovered, narrowed to what the pipeline selects. */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum column_type {
    COLUMN_TEXT,
    COLUMN_INTEGER,
    COLUMN_NUMBER,
    COLUMN_BOOLEAN,
    COLUMN_JSON,
    COLUMN_REFERENCE, /* an id, or an object that has one; the column holds the id */
};

struct column {
    const char *name;
    enum column_type type;
};

struct stream {
    const char *name;
    size_t index; /* in its catalog */
    /* The top-level fields that are kept, without `id` and the fields that syncd adds. */
    struct column *columns;
    size_t column_count;
    size_t omitted_count; /* of the fields that the filter leaves out, which follow those */
    bool has_parent;      /* its records carry a parent_id, and are replaced as sets */
    bool named;           /* the pipeline asks for it by name, so it may not be skipped */
    bool was_emptied;     /* so it has loaded before, though it may have no checkpoint */
    bool began_empty;     /* the destination had none of its rows when the run began */
    bool has_history;     /* each version of a row is also kept in `<name>_history` */
    json_t *entry; /* in the configured catalog, with the pipeline's options for the stream */
    struct field_filter *filter;
    /*
     * A hash of other streams' `fields` and `exclude_fields`, where they apply to copies embedded
     * in this stream's rows; 0 if none do. Selected child streams are not counted. When the hash
     * changes, the rows must be read again.
     */
    uint64_t copies_digest;
};

struct catalog {
    struct stream *streams; /* the named streams come first */
    size_t count;
    json_t *configured; /* the protocol's configured catalog; it owns all the names above */
    /* As keys, the streams that are left out only because they are not default ones. */
    json_t *optional;
    const struct view_definitions *views; /* the source's, or NULL; see views.h */
    bool is_limited;                      /* the source's config limits every stream's rows */
};

/*
 * `discovered` is the payload of a `catalog` message, and `selection` the pipeline's `streams`, or
 * NULL for the source's default ones. Fails with ERROR_INVALID, naming an unknown stream.
 */
struct catalog *catalog_new(const json_t *discovered, const json_t *selection, struct error *error)
    MUST_CHECK;
/* Like catalog_new, but selects by the pipeline's `streams` and `default_streams`. */
struct catalog *catalog_of_pipeline(const json_t *discovered, const json_t *pipeline,
                                    struct error *error) MUST_CHECK;
/*
 * Like catalog_of_pipeline. It also takes the streams that are keys of `implied`, as it would
 * default ones, and gives them the options there unless the pipeline gives others.
 */
struct catalog *catalog_with_implied(const json_t *discovered, const json_t *pipeline,
                                     const json_t *implied, struct error *error) MUST_CHECK;
struct known_fields;
/*
 * Checks a selection's stream names and field paths; see field_paths.h. catalog_new makes only the
 * `top_only` check, so that a stored pipeline keeps running. Paths that are in `accepted`, an
 * earlier selection or NULL, always pass.
 */
bool catalog_check(const json_t *discovered, const json_t *selection, const json_t *accepted,
                   const struct known_fields *known, struct error *error) MUST_CHECK;
/* Its two parts, for the entry at `index`: the name and the paths; and that it is no repeat. */
bool catalog_check_entry(const json_t *discovered, const json_t *options, size_t index,
                         const json_t *accepted, const struct known_fields *known,
                         struct error *error) MUST_CHECK;
bool catalog_check_once(const json_t *selection, size_t index, struct error *error) MUST_CHECK;
/* The stream of that name, borrowed; or NULL, with an error about `field`. */
json_t *catalog_find_discovered(const json_t *discovered, const char *name, const char *field,
                                struct error *error) MUST_CHECK;
void catalog_free(struct catalog *catalog);
const struct stream *catalog_find(const struct catalog *catalog, const char *name);

/* The JSON Schema of a field of this type, which catalog_new reads back. */
json_t *column_type_schema(enum column_type type);
