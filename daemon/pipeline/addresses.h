/*
 * Whether an address or a file lies within an entry of the allow list. Each is read by the parser
 * that will later use it, so that no spelling means one thing here and another there.
 */
#pragma once

#include "common/error.h"

/* An entry is an http, https, Postgres or s3 URL, or the absolute path of a file or folder. */
bool addresses_validate_entry(const char *entry, struct error *error) MUST_CHECK;

/* `entries` is an array of them. `kind` is "url", "postgres", "s3" or "file"; others fail. */
bool addresses_include(const json_t *entries, const char *kind, const char *address);
/*
 * Why `addresses_include` refuses the address, to follow the name of its key. It tells nothing of
 * the files outside the entries, and names the entries only if `may_list`. The caller frees it.
 */
char *addresses_explain(const json_t *entries, bool may_list, const char *kind,
                        const char *address);
/* Fails about `field` if the address cannot be read at all, which no allow list would mend. */
bool addresses_check_form(const char *kind, const char *address, const char *field,
                          struct error *error) MUST_CHECK;
