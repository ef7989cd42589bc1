/* The parameters of a connection string: libpq's own, and what other drivers' mean in its terms. */
#pragma once

#include "common/error.h"

/* Whether libpq or another driver has a parameter of this name. */
bool parameters_know(const char *name);
/*
 * Returns `given` in libpq's terms, plus "schema" if it names one. What only tunes another driver
 * is left out. An unknown parameter fails with ERROR_INVALID about `field`.
 */
json_t *parameters_translate(const json_t *given, bool is_jdbc, const char *field,
                             struct error *error) MUST_CHECK;
/* Refuses a value that libpq would refuse, and a placeholder that was left in. Quotes no value. */
bool parameter_check(const char *name, const char *value, const char *field, struct error *error)
    MUST_CHECK;
