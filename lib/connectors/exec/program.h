/* A program as the connector of one run. Private to this folder. */
#pragma once

#include "engine/destination.h"
#include "engine/source.h"

struct program {
    union {
        struct connector connector;
        struct source source;
        struct destination destination;
    };
    struct program_request run;
    json_t *spec, *mask;
    char *spec_text;
    json_t *config;      /* the newest, since a `control` message replaces it */
    bool lacks_teardown; /* known once `teardown` has been run */
};

static inline struct program *program_of(const struct connector *connector)
{
    return (struct program *)connector;
}

/* The functions of each side, with no `connector`. */
extern const struct destination program_destination;

/* The configured catalog, with the additions that the program has asked for. */
json_t *program_catalog(const struct program *program, const struct catalog *catalog);
