/* Which other objects an `expand` path copies into a row, so that their changes can be followed. */
#pragma once

#include "connectors/stripe/catalog/resource.h"

/* Bits. */
enum embedding {
    EMBEDS_OBJECT = 1, /* a row may hold such an object, and then mentions its id */
    EMBEDS_LIST = 2,   /* a row holds a list of those that name it in expansion_holder_field */
};

/* Adds to `embeds`, which is by resource index. A part of the path that is unknown adds nothing. */
void expansion_mark(const struct resources *resources, const struct resource *resource,
                    const char *path, unsigned char *embeds);
const char *expansion_holder_field(const struct resource *holder, const struct resource *member);
