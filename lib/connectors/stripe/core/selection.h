/* What the pipeline wants of each resource, parsed from its catalog and config. No I/O. */
#pragma once

#include "connectors/stripe/catalog/resource.h"
#include "engine/catalog.h"

#define NO_BOUND INT64_MAX

struct selection {
    const struct stream *stream; /* NULL if the resource is not selected, or is a view */
    int64_t gte, lt;             /* bounds on `created`; for a child, on its top-level parent's */
    int64_t limit;               /* or NO_BOUND */
    bool skips_backfill, full_refresh;
    bool always_fetches;    /* event payloads are never stored directly */
    bool expands_more;      /* than the resource always does */
    json_t *expand;         /* the user's expansions, and those that the resource always needs */
    unsigned char *embeds;  /* by resource index: the user's, as `enum embedding`; or NULL */
    char schema_digest[17]; /* of all settings whose change makes the stored rows out of date */
};

/* Returns an array by resource index, which borrows from the catalog. */
struct selection *selections_new(const struct stripe_config *config, const struct catalog *catalog,
                                 const struct resources *resources);
void selections_free(struct selection *selections, size_t count);
/* Whether an object that was created at this time is in the range. A time of 0 always is. */
bool selection_has_time(const struct selection *selection, int64_t created);
/* Whether the user's `expand` copies the resource's objects into the rows of any stream. */
bool selections_embed(const struct selection *selections, size_t count,
                      const struct resource *resource);
/* Whether a load of the resource, which has this selection, also reads the view. */
bool selection_needs_view(const struct selection *selection, const struct stripe_config *config,
                          const struct resource *resource, const struct resource *view);

/* Whether a load asks each parent for this child's list, even if the parent embeds it whole. */
bool selections_ask_each_parent(const struct selection *selections, const struct resource *child);
/* Whether the walk that reaches this list costs a request for each parent, at any level. */
bool selections_walk_per_parent(const struct selection *selections, const struct resource *list);
/* Whether one walk of a top-level list can read both of these lists. */
bool selections_share_walk(const struct selection *selections, const struct resource *a,
                           const struct resource *b);
/* The field that the top-level pages must expand to reach this list; or NULL. */
const char *selection_walk_expands(const struct resource *list);
