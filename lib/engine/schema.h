/*
 * Checks configs against the part of JSON Schema that connectors' specs use: type, enum, minimum,
 * exclusiveMinimum, maximum, minLength, maxLength, pattern (POSIX), minItems, maxItems, items,
 * required, properties, maxProperties, additionalProperties, anyOf and oneOf. Other keywords pass.
 *
 * Of our own: "x-expected" says in words what a pattern or an anyOf wants, "x-refused" gives the
 * reason why a key may not be used, "x-time" marks a time, "x-streams" a list of streams,
 * "x-secret" is read by secrets.c, and "x-place", "x-trust" and "x-remote" by the daemon's allow
 * list.
 *
 * docs/reference/connectors.md has the marks that shape the dashboard's forms.
 */
#pragma once

#include "common/mistakes.h"

/* Fails with ERROR_INVALID, naming the key under `path`. No message quotes a value. */
bool schema_check(const json_t *schema, const json_t *value, const char *path, struct error *error)
    MUST_CHECK;
/* The same, but goes on after a mistake. */
void schema_find_mistakes(const json_t *schema, const json_t *value, const char *path,
                          struct mistakes *mistakes);
