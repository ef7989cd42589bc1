/* Reads a query string by its route's table of parameters. */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_LIST, /* may be repeated, up to `highest` times */
    PARAMETER_TIME,
    PARAMETER_INTEGER,
    PARAMETER_SECONDS,
    PARAMETER_FLAG,
};

/* A list of these ends with one that has no name. */
struct parameter {
    const char *name;
    enum parameter_type type;
    const char *summary;
    int64_t lowest, highest;
    const char *choices; /* for text: the values allowed, separated by ", " */
    const char *otherwise;
};

/* Puts the query's values into `values`. Unknown parameters are refused. */
bool query_parse(const struct parameter *parameters, const char *query, json_t *values,
                 struct error *error) MUST_CHECK;
