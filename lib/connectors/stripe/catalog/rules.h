/*
 * The rules of quirks.json that tie one resource to another, or to the clock, as typed values.
 * docs/development/quirks.md describes their keys. A rule that names a stream which this version of
 * the API lacks is left out. All strings are borrowed from the resources' table.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct resource;
struct resources;

/* Fields that may hold the id of a row that no list shows. */
struct reference_rule {
    const struct resource *target;
    const json_t *paths;
};

enum implied_kind {
    IMPLIES_OBJECT,   /* the paths hold the target's id */
    IMPLIES_CHILDREN, /* the paths hold the id of the target's parent */
    IMPLIES_COPIES,   /* the target's rows embed the event's object */
};

/* An event about one object, which means that another may have changed. */
struct implied_rule {
    enum implied_kind kind;
    const struct resource *target;
    const json_t *paths;
    const json_t *events;
    const json_t *if_any, *unless_any; /* fields that are set, and not zero; or NULL */
    bool for_platform; /* the event is a connected account's, and the row is the platform's */
};

/* A field that changes, with no event, when a time in the object passes. */
struct turn_rule {
    const char *within;          /* the field that holds the objects to test; NULL for the object */
    const char *at;              /* the field that holds the time */
    const char *field;           /* the field that turns */
    const json_t *before;        /* its values until then */
    const struct resource *also; /* its rows that name the object turn with it; or NULL */
};

struct rules {
    struct reference_rule *references;
    struct implied_rule *implied;
    struct turn_rule *turns;
    size_t reference_count, implied_count, turn_count;
};

/* `entry` is the resource's, with its quirks. */
struct rules rules_read(const struct resources *resources, const struct resource *resource,
                        const json_t *entry);
void rules_release(struct rules *rules);
