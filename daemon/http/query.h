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

/* Those that several resources take. */
/* clang-format off */
#define LIMIT {"limit", PARAMETER_INTEGER, "How many to return", 1, 1000, .otherwise = "100"}
#define AFTER_NAME {"starting_after", PARAMETER_TEXT, .summary = "The previous page's last id"}
#define AFTER_NUMBER {"starting_after", PARAMETER_INTEGER, "The previous page's last id", 0, \
                      .highest = INT64_MAX}
#define SKIP_CHECK {"skip_check", PARAMETER_FLAG, .summary = "Do not try the connections first"}
#define DRY_RUN {"dry_run", PARAMETER_FLAG, .summary = "Validate and compare, but change nothing"}
/* clang-format on */

/* Puts the query's values into `arguments`. Unknown parameters are refused. */
bool query_parse(const struct parameter *parameters, const char *query, json_t *arguments,
                 struct error *error) MUST_CHECK;
