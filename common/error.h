/*
 * An error: what went wrong, and what to do about it. The caller owns it; a failing callee fills
 * it.
 */
#pragma once

#include "common/alloc.h"

#include <jansson.h>
#include <stdbool.h>

enum error_kind {
    ERROR_TRANSIENT, /* trying again can help: a time-out, a 500, a full disk */
    ERROR_INVALID,   /* bad usage, config or request */
    ERROR_BLOCKED,   /* needs a person: a revoked key, a missing grant */
    ERROR_NOT_FOUND, /* no such pipeline, credential or job */
    ERROR_CONFLICT,  /* already exists, is in use, or has changed meanwhile */
    ERROR_FENCED,    /* a newer runner has taken over, so this one must stop */
};

struct error {
    enum error_kind kind;
    char code[40];     /* stable, for programs */
    char message[640]; /* says what failed */
    char hint[320];    /* the remedy, or empty */
    char field[160];   /* the config key at fault, as a dotted path, or empty */
};

/* These all return false, so that `return error_set(...)` fails a function. */
bool error_set(struct error *error, enum error_kind kind, const char *code, const char *format, ...)
    PRINTF_LIKE(4, 5);
bool error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "context: " before the message. */
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* An ERROR_INVALID about the command line. */
bool error_usage(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* An ERROR_INVALID about one config key. The message is the key, a colon and the text. */
bool error_invalid(struct error *error, const char *field, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Adds "; the nearest is ..." to the message, unless `name` is NULL. */
bool error_suggest(struct error *error, const char *name);

/* As users see it: {"code", "message"}, with "hint" and "field" if they are set. */
json_t *error_show(const struct error *error);
/* Like error_show, plus "kind", for passing between processes. */
json_t *error_to_json(const struct error *error);
void error_from_json(struct error *error, const json_t *json);

/* Prints "error: ..." and "hint: ..." on standard error. Returns 2 for ERROR_INVALID, else 1. */
int error_report(const struct error *error);
