/*
 * Keeps a caller over TCP from sending a stored secret to a new address, and from naming files.
 *
 * A connector's config schema marks each key that names a place with "x-place" (see places.h), and
 * has "x-remote": true to say that no mark is missing. Without that, it is for local callers only.
 * A key marked "x-trust" decides which server is believed, and so changes only with the secrets.
 */
#pragma once

#include "common/error.h"

/*
 * Checks a change to {"type": T, T: config}, which is a credential or a filled-in side of a
 * pipeline; `before` is NULL for a new one. If a place or a secret changes, each of its places must
 * be its default, or in `allowed`, or come with all of its secrets from the stored `credential`,
 * which may be NULL. `allowed` is NULL for a local caller. `path` is where `after` is, for errors.
 */
bool allow_change(const json_t *allowed, const json_t *before, const json_t *after,
                  const json_t *credential, const char *path, struct error *error) MUST_CHECK;
