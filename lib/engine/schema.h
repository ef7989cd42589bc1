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
 * The dashboard builds a connector's form from each key's title, description and default, and:
 *   x-secret      the value is typed unseen, and a credential may hold it
 *   x-credential  a credential's form offers the key too, though it is not a secret
 *   x-section     the title of a folded section; keys without one come first
 *   x-shown       "never", or "if-set" to show the key only while it has a value
 *   x-multiline   the value has several lines
 *   x-within      a pattern whose first group finds the value in pasted text, such as a URL
 *   x-reloads     a change reloads the streams, and the dashboard says so before it saves
 */
#pragma once

#include "common/mistakes.h"

/* Fails with ERROR_INVALID, naming the key under `path`. No message quotes a value. */
bool schema_check(const json_t *schema, const json_t *value, const char *path, struct error *error)
    MUST_CHECK;
/* The same, but goes on after a mistake. */
void schema_find_mistakes(const json_t *schema, const json_t *value, const char *path,
                          struct mistakes *mistakes);
