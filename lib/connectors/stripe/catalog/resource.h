/*
 * The resources: what Stripe can list, from a table like catalog.json with quirks.json applied.
 * There is one for each stream, and then one for each view. A view is another list, which shows
 * rows of a stream that the stream's own list hides. It is named "STREAM.SUFFIX".
 */
#pragma once

#include "common/error.h"
#include "common/json_scan.h"
#include "connectors/stripe/catalog/rules.h"
#include "connectors/stripe/config/stripe_config.h"

#include <jansson.h>
#include <stdbool.h>

enum resource_form {
    FORM_LIST,
    FORM_GATHERED, /* there is no list: views gather the objects from those that hold them */
    FORM_DAILY,    /* the path gives one object with no id, which is stored under each day's date */
};

struct resource {
    size_t index;
    const char *name;
    const char *object;        /* the `object` field of its objects; not unique */
    const char *path;          /* of its list; "{id}" stands for the parent */
    const char *created_field; /* the list's sort key, newest first; or NULL */
    const json_t *passes; /* query parameters for each pass needed to see all objects; or NULL */
    const json_t *expand; /* fields that are always expanded */
    const json_t *events, *delete_events;
    const char *set_event; /* the event for a change to one parent's children */
    const json_t *moved;   /* a field whose path depends on the API version; or NULL */
    const json_t *lift;    /* by field to add: the path of the id that it gets; or NULL */
    enum resource_form form;
    struct rules rules;
    const char *retired_since, *retired_hint; /* the first API version without it; or NULL */
    bool v2, paginated, created_filter;
    bool partial_events;   /* some new objects have no event */
    bool silent_edits;     /* some edits have no event */
    bool follows_activity; /* other objects' events are a sign that it has new ones */
    bool append_only;      /* only the clock changes its objects */
    bool expires;          /* Stripe forgets old objects, but the copy keeps them */
    /*
     * The objects that the plain list may leave out, so that their absence from it proves nothing:
     * true for any; {"field": true} for those that have the field set; {"field": false} for those
     * where it is false; or NULL. A scheduled re-list may spare them; see deletion_check.h.
     */
    const json_t *unlisted;

    const struct resource *parent, *first_child, *next_sibling;
    const char *parent_query; /* the parameter that names the parent, if the path does not */
    const char *parent_field; /* the field that holds the parent's id */
    const char *embedded;     /* the parent's field that holds its first page; or NULL */
    const char *only_if;      /* a field that is true in the parents that have this list */
    bool needs_expand;        /* `embedded` is present only if expanded */
    bool may_be_absent;       /* a parent without `embedded` has no such list */
    bool adds_parent_field;   /* Stripe's objects lack `parent_field` */
    bool parent_owns_rows;    /* ids repeat across parents, which are accounts */

    const json_t *references; /* by path: the streams that the id there may belong to; or NULL */

    /* For a view: */
    const struct resource *fills; /* the stream that gets its rows; NULL if it is no view */
    const char *holder_field; /* its objects hold the rows in this field; NULL if they are rows */
    const char *owner_field;  /* a held row counts only if this field names the holder; or NULL */
    bool test_mode_only;
    bool is_listed_once; /* it costs a request for each parent, so events keep it current */
};

struct resources {
    struct resource *all;
    size_t count; /* of streams and views */
    const char *api_version;
    json_t *discovered; /* the payload of a `catalog` message */
    json_t *table;      /* owns the strings */
    bool is_builtin;
};

/* Parses catalog.json, without quirks. The caller owns the result. */
json_t *resources_builtin_table(void);
/* A JSON Schema for each name that catalog.json has for a type. The caller owns the result. */
json_t *resources_type_schemas(void);
/* Takes ownership of the table, and applies quirks.json to it. */
void resources_init(struct resources *resources, json_t *table);
void resources_release(struct resources *resources);

/* Read on first use and kept for the life of the process. */
const struct resources *resources_builtin(void);
/*
 * The resources of the config's `openapi_spec`, or else the built-in ones. The file is parsed again
 * only when it has changed, which does not affect resources that are already open. Fails with
 * ERROR_INVALID, also if the file is not for `api_version`.
 */
const struct resources *resources_open(const struct stripe_config *config, struct error *error)
    MUST_CHECK;
void resources_close(const struct resources *const *resources);
#define AUTO_RESOURCES __attribute__((cleanup(resources_close)))

/* The pipeline's pinned API version or, before setup, that of the built-in catalog. */
const char *resources_api_version(const struct stripe_config *config);
/* fields.json, as a source's `field_shapes`. It is complete for the built-in API version. */
json_t *resources_field_shapes(const json_t *config, bool *is_complete);
/* The object's fields that Stripe regenerates for each request; or NULL. */
const json_t *resources_volatile_fields(struct slice object);
const struct resource *resources_find(const struct resources *resources, const char *name);

const struct resource *resource_root(const struct resource *resource);
/* Whether fetching `ancestor` leads to the resource's rows: as itself, a parent, or a view. */
bool resource_descends_from(const struct resource *resource, const struct resource *ancestor);
/* Whether the resource's objects come inside their parent's without an expansion. */
bool resource_is_embedded(const struct resource *resource);
/* Whether a child's changes have their own events, so that its parent's do not concern it. */
bool resource_has_own_events(const struct resource *child);
/* Whether Stripe has events for at least some of the resource's changes. */
bool resource_has_events(const struct resource *resource);
/* The resource whose events carry this one's objects: its parent, if it is embedded and has none.
 */
const struct resource *resource_announcer(const struct resource *resource);
/* Fails with ERROR_BLOCKED, and says what to use, if the pinned API version lacks the resource. */
bool resource_check_version(const struct resource *resource, const struct stripe_config *config,
                            struct error *error) MUST_CHECK;
/* The field that is false in the `unlisted` objects, if that is what tells them; else NULL. */
const char *resource_listed_flag(const struct resource *resource);
size_t resource_pass_count(const struct resource *resource);
