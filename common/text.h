/* Small operations on strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
/* Cuts white space from both ends, in place, and returns the new start. */
char *text_trim(char *text);
/* Like text_trim, and also cuts the blanks that web pages add, and quotes around the whole. */
char *text_unwrap(char *text);
/* A copy with each `from` made `to`. The caller frees it. */
char *text_replace_char(const char *text, char from, char to);
/* Copies what fits, ending on a whole character. What is not UTF-8 becomes '?'. */
void text_copy(char *to, size_t capacity, const char *from);
/* A copy that is safe on a terminal: control characters become spaces or '?'. The caller frees. */
char *text_printable(const char *text);
/* The length of the well-formed UTF-8 character at `bytes`, or 0. */
size_t utf8_length(const char *bytes, size_t available);
bool utf8_is_valid(const char *bytes, size_t size);

/* Returned by value, so that `count_format(n).text` can be an argument. */
struct count_text {
    char text[32];
};

/* "1,234,567" */
struct count_text count_format(int64_t count);

/* FNV-1a. Chain calls by passing one result as the next `seed`; start with 0. */
uint64_t text_hash(uint64_t seed, const char *text);

/* Finds what a misspelt name was meant to be: set `typed`, offer each valid name, read `best`. */
struct nearest {
    const char *typed;
    const char *best; /* borrowed; NULL while nothing has been offered */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);
/* `best`, if it is near enough to be a slip of the fingers; else NULL. */
const char *nearest_match(const struct nearest *nearest);
