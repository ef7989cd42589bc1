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
    bool has_parent; /* its records carry a parent_id, and are replaced as sets */
    bool named;      /* the pipeline asks for it by name, so it may not be skipped */
    json_t *entry;   /* its entry in the configured catalog, with the pipeline's options for it */
    struct field_filter *filter;
    /*
     * Of the lists of other streams that narrow the copies in this one's rows, apart from those of
     * its children in the catalog; 0 if there are none. When it changes, the rows must be read
     * again.
     */
    uint64_t copies_digest;
};

struct catalog {
    struct stream *streams; /* the named ones are first */
    size_t count;
    json_t *configured; /* the protocol's configured catalog; it owns all the names above */
};

/*
 * `discovered` is the payload of a `catalog` message, and `selection` the pipeline's `streams`, or
 * NULL for the source's default ones. Fails with ERROR_INVALID, naming an unknown stream.
 */
struct catalog *catalog_new(const json_t *discovered, const json_t *selection, struct error *error)
    MUST_CHECK;
/* The same, by the pipeline's `streams` and `default_streams`. */
struct catalog *catalog_of_pipeline(const json_t *discovered, const json_t *pipeline,
                                    struct error *error) MUST_CHECK;
struct known_fields;
/*
 * Checks a selection's names and paths; see field_paths.h. Making a catalog does only what
 * `top_only` does, so that a stored pipeline runs on. `accepted` is an earlier selection, or NULL.
 */
bool catalog_check(const json_t *discovered, const json_t *selection, const json_t *accepted,
                   const struct known_fields *known, struct error *error) MUST_CHECK;
void catalog_free(struct catalog *catalog);
const struct stream *catalog_find(const struct catalog *catalog, const char *name);

/* The JSON Schema of a field of this type, which catalog_new reads back. */
json_t *column_type_schema(enum column_type type);
