/* Keeps a config's secrets out of a program's output. A mask is an object of texts to hide. */
#pragma once

#include <jansson.h>

/*
 * Adds the config's secrets. If the schema marks any key with `x-secret`, the secrets are those
 * keys and the keys that it does not describe. Otherwise they are all strings but enum values and
 * defaults.
 */
void mask_add(json_t *mask, const json_t *schema, const json_t *config);
/* Returns a printable copy of `text` with the secrets redacted. The caller frees it. */
char *mask_apply(const json_t *mask, const char *text);
