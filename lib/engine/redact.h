/* Takes bearer secrets out of the middle of strings, such as the links that carry them. */
#pragma once

#include "common/buffer.h"
#include "common/json_scan.h"

#include <jansson.h>

/* Every secret that redact_secrets finds contains this text, or follows it. */
#define REDACT_MARK "_secret"

/*
 * Appends the JSON text with REDACTED in place of:
 * - the value of each query parameter whose name ends in `name`, which ends in REDACT_MARK, also in
 *   a link that is percent-encoded inside another;
 * - what follows "_secret_" in a word that starts with one of `prefixes`, if the word is in a link
 *   or that part is as long as a random token.
 * Doing it twice changes nothing more.
 */
void redact_secrets(struct slice text, const char *name, const json_t *prefixes,
                    struct buffer *out);
