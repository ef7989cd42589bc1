/* Finds the lists in an OpenAPI 3 description of Stripe's API. The file is not trusted. */
#pragma once

#include "common/error.h"

/*
 * {"version", "lists": [...], "left_out": {PATH: reason}}, with an entry for each kind of object in
 * each list: {"path", "object", "created_filter", "paginated", "deprecated", "required": [query
 * parameter], "columns": {field: type}, "embeds": {field with a list: whether optional},
 * "references": {field: [object]}}.
 * Every name and path in "lists" is plain: it needs no escaping in a URL, SQL or a terminal.
 * Fails with ERROR_INVALID, and quotes nothing of the file.
 */
json_t *openapi_read(const char *path, struct error *error) MUST_CHECK;
