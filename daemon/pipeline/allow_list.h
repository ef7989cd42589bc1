/*
 * Keeps a caller over TCP from sending a stored secret to a new address, and from naming files. The
 * marks in a connector's spec say which keys are secrets and addresses; see `struct config_key`.
 */
#pragma once

#include "common/error.h"

/*
 * Checks a change to {"type": T, T: config}, which is a credential or a filled-in side of a
 * pipeline; `before` is NULL if that is new. If an address or a secret changes, each address must
 * be its default, or be on the list, or come with all of its secrets from the stored `credential`,
 * which may be NULL. `allow_list` is NULL for a local caller. `path` is where `after` is, for
 * errors, which name the allowed places only if `may_list`: one tenant must not learn another's.
 */
bool allow_list_check(const json_t *allow_list, bool may_list, const json_t *before,
                      const json_t *after, const json_t *credential, const char *path,
                      struct error *error) MUST_CHECK;
/* Fails about a place, with a `problem` from addresses_explain. */
bool allow_list_refuse(const char *field, const char *problem, struct error *error);
