/*
 * Selectors choose pipelines by label. A selector is an array of terms, all of which must match.
 * Each is the text NAME=VALUE, NAME!=VALUE or NAME.
 */
#pragma once

#include "common/error.h"

enum { MOST_SELECTOR_TERMS = 8 }; /* that the daemon takes */

/* Appends the terms of a text that joins them with commas. The error quotes the bad term. */
bool label_selector_parse(json_t *terms, const char *text, struct error *error) MUST_CHECK;
/* The text that gives these terms. The caller frees it. */
char *label_selector_format(const json_t *terms);
/* `labels` is an object, or NULL for none. A NULL selector matches everything. */
bool label_selector_matches(const json_t *terms, const json_t *labels);
