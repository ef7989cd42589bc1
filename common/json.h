/* Helpers for jansson. The getters accept NULL, or a value of another type, as the object. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>
#include <stdint.h>

/* Drops the reference when it leaves scope. */
#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

enum { JSON_DEPTH_LIMIT = 32, JSON_VALUE_LIMIT = 500000 };

/* Makes jansson abort rather than fail when memory runs out. Call it first in main(). */
void json_init(void);

/* jansson's error message without the input that it quotes, which may be a secret. */
const char *json_problem(json_error_t *problem);
/* Refuses duplicate keys. An error names `what`, the line and column, and quotes no input. */
json_t *json_parse(const char *text, size_t size, const char *what, struct error *error) MUST_CHECK;
/*
 * Call this before parsing untrusted text, whose tree can take 80 times its size. Refuses more
 * values than `most`, and more depth than JSON_DEPTH_LIMIT. Syntax is left to the parser.
 */
bool json_check_size(const char *text, size_t size, size_t most, const char *what,
                     struct error *error) MUST_CHECK;
/* Roughly how many values the text holds, and how deep they nest. */
size_t json_measure(const char *text, size_t size, size_t *deepest);
/*
 * Whether all numbers in a saved state are within 10^15 of zero, so that adding them or converting
 * them to milliseconds cannot overflow. Numbers under the key `but`, which may be NULL, are exempt.
 */
bool json_numbers_are_bounded(json_t *value, const char *but);
/* Compact text with no newline; the caller frees it. */
char *json_compact(const json_t *value);
/* Like json_compact, in ASCII, since JSON allows control characters that a terminal obeys. */
char *json_ascii(const json_t *value);
/* Appends compact text, and consumes `value`. */
void buffer_add_json(struct buffer *buffer, json_t *value);
/* A string made of any bytes: what is not UTF-8 becomes '?'. */
json_t *json_lossy_string(const char *text);

/* A new string for a number or a boolean, and a new reference to any other value. */
json_t *json_as_text(json_t *value);

/* NULL if the key is absent or not a string. */
const char *json_text(const json_t *object, const char *key);
const char *json_text_or(const json_t *object, const char *key, const char *otherwise);
int64_t json_int_or(const json_t *object, const char *key, int64_t otherwise);
double json_number_or(const json_t *object, const char *key, double otherwise);
bool json_flag_or(const json_t *object, const char *key, bool otherwise);
/* Unix seconds, from a number or from text that time_parse reads. */
int64_t json_time_or(const json_t *object, const char *key, int64_t otherwise);
/* The value at a dotted path such as "source.type", or NULL. Borrowed. */
json_t *json_at(const json_t *object, const char *path);
/* The object under `key`, which is made if there is none. Borrowed. */
json_t *json_child(json_t *object, const char *key);
/* Sets the key, unless the number is 0. json_int_or with a default of 0 reads it back. */
void json_set_nonzero(json_t *object, const char *key, int64_t number);
bool json_contains_text(const json_t *array, const char *text);
/* The first object in an array that has this "name", or NULL. Borrowed. */
json_t *json_find_named(const json_t *list, const char *name);

/* Whether the key has other values in the two objects, or is in only one of them. */
bool json_differ_at(const json_t *one, const json_t *other, const char *key);
/* The config of a credential, or of a pipeline's side: the object under its type's name. */
json_t *typed_config(const json_t *holder);
