/*
 * Converts between a struct and a JSON object, by a table that names each member once. The compiler
 * checks each member's name and takes its type from the struct. An absent or null value is zero.
 */
#pragma once

#include "common/arena.h"

#include <stdint.h>

enum mapped_type {
    MAPPED_INTEGER,
    MAPPED_NULLABLE, /* an integer whose zero is written as null */
    MAPPED_NUMBER,
    MAPPED_FLAG, /* read from a boolean, or from a database's 0 or 1 */
    MAPPED_TEXT,
    MAPPED_JSON,
    MAPPED_ERROR,
    MAPPED_ENUM,
};

/* A table of these ends with one that has no key. */
struct mapping {
    const char *key;
    enum mapped_type type;
    size_t offset;
    const char *const *names; /* of an enum's values, then NULL; an unknown name is their count */
};

/* clang-format off */
#define MEMBER_OF(type, member) (((struct type *)NULL)->member)
#define MAP_AS(type, member, key) \
    {key, _Generic(MEMBER_OF(type, member), int64_t: MAPPED_INTEGER, double: MAPPED_NUMBER, \
                   bool: MAPPED_FLAG, const char *: MAPPED_TEXT, json_t *: MAPPED_JSON, \
                   const json_t *: MAPPED_JSON, const struct error *: MAPPED_ERROR), \
     offsetof(struct type, member), NULL}
#define MAP(type, member) MAP_AS(type, member, #member)
#define MAP_NULLABLE(type, member) \
    {#member, _Generic(MEMBER_OF(type, member), int64_t: MAPPED_NULLABLE), \
     offsetof(struct type, member), NULL}
#define MAP_ENUM(type, member, names) \
    {#member, _Generic(MEMBER_OF(type, member), unsigned: MAPPED_ENUM), \
     offsetof(struct type, member), names}
/* clang-format on */

/* Strings and JSON are borrowed from `json`. `arena` is needed only for errors. */
void mapping_parse(const struct mapping *table, const json_t *json, void *value,
                   struct arena *arena);
/*
 * The members that differ from those of `base`, or all if that is NULL. JSON members and errors are
 * compared by address, so replace them and never change them in place.
 */
json_t *mapping_render(const struct mapping *table, const void *value, const void *base);

/* The index of `name` in a list that ends with NULL, or else the list's length. */
unsigned name_index(const char *const *names, const char *name);
