/* Which streams the fields of a stream refer to, for people and tools that draw or join tables. */
#pragma once

#include <jansson.h>

/*
 * The value in `by_object` for the object that a field or parameter of `object` is named after, or
 * NULL: "financial_account" on a treasury.transaction is a treasury.financial_account. Borrowed.
 */
json_t *references_named_by(const json_t *by_object, const char *object, const char *name);

/*
 * {STREAM: {FIELD: [STREAM, ...]}} for the entries of a table like catalog.json, with its quirks. A
 * field holds the id or the whole object. A nested field is a dotted path. The caller owns the
 * result.
 */
json_t *references_resolve(const json_t *entries);
