/* Keeps a config's secrets out of what a program says. A mask is a JSON object of texts to hide. */
#pragma once

#include <jansson.h>

/*
 * Adds the config's secrets. If the schema marks keys with `x-secret`, those are they, with the
 * keys that it does not describe. Otherwise all text is, but for the schema's choices and defaults.
 */
void mask_add(json_t *mask, const json_t *schema, const json_t *config);
/* A printable copy without them, which the caller frees. */
char *mask_apply(const json_t *mask, const char *text);
