/*
 * The resources: what Stripe can list, one for each stream, from a table like catalog.json with
 * quirks.json applied. These keys of a quirk go into the stream's metadata, for the engine's
 * filter:
 *
 *   secret_paths  bearer secrets, removed from the stream's objects and from all copies of them
 *   holds         the object types that the stream's objects may embed whole, with no `expand`
 *   changes_key   the objects hold any type as a payload, with earlier values under this key
 */
#pragma once

#include "common/error.h"
#include "common/json_scan.h"
#include "connectors/stripe/config/stripe_config.h"

#include <jansson.h>
#include <stdbool.h>

struct resource {
    size_t index;
    const char *name;
    const char *object;        /* the `object` field of its objects; not unique */
    const char *path;          /* of its list; "{id}" stands for the parent */
    const char *created_field; /* the list's sort key, newest first; or NULL */
    const json_t *passes; /* query parameters for each pass needed to see all objects; or NULL */
    const json_t *expand; /* fields that are always expanded */
    const json_t *events, *delete_events;
    const char *set_event;  /* the event for a change to one parent's children */
    const char *settles_on; /* the field with the time when a pending object settles */
    bool v2, paginated, created_filter;
    bool partial_events; /* some creations or changes have no event */
    bool expires;        /* Stripe forgets old objects, but the copy keeps them */
    bool holds_price;    /* embeds a price that may be in no list */
    /*
     * The objects that the plain list may leave out, so that their absence from it proves nothing:
     * true for any; {"field": true} for those that have the field set; {"field": false} for those
     * where it is false; or NULL. While events follow them, a scheduled re-list does not ask
     * about them. A requested one does, and so does one that makes up for lost events.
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
};

struct resources {
    struct resource *all;
    size_t count;
    const char *api_version;
    json_t *discovered; /* the payload of a `catalog` message */
    json_t *table;      /* owns the strings */
    bool is_builtin;
};

/* Parses catalog.json, without quirks. The caller owns the result. */
json_t *resources_builtin_table(void);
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
bool resource_descends_from(const struct resource *resource, const struct resource *ancestor);
/* Whether the resource's objects come inside their parent's without an expansion. */
bool resource_is_embedded(const struct resource *resource);
/* Whether Stripe has events for at least some of the resource's changes. */
bool resource_has_events(const struct resource *resource);
size_t resource_pass_count(const struct resource *resource);
