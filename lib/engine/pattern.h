/* JSON Schema's patterns, which are ECMA-262, matched by the C library, whose dialect is POSIX. */
#pragma once

#include <stdbool.h>

/*
 * False only if JavaScript would refuse the text too. A pattern that the two dialects read
 * differently allows any text, and is left for its connector to enforce.
 */
bool pattern_allows(const char *pattern, const char *text);
